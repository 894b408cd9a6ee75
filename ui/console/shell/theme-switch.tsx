import { type ReactNode, useLayoutEffect, useState } from "react";
import type { Theme } from "../../react/index.js";

const THEME_KEY = "tocsin.theme";

/** The chosen theme, which the page behind the screens follows too. */
export function useTheme(): [Theme, (theme: Theme) => void] {
  const [theme, setTheme] = useState(() => (localStorage.getItem(THEME_KEY) ?? "system") as Theme);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  function choose(choice: Theme): void {
    localStorage.setItem(THEME_KEY, choice);
    setTheme(choice);
  }
  return [theme, choose];
}

export function ThemeSwitch({ theme, onChange }: { theme: Theme; onChange: (theme: Theme) => void }): ReactNode {
  return (
    <select
      className="tocsin-theme-switch"
      aria-label="Theme"
      value={theme}
      onChange={(event) => onChange(event.target.value as Theme)}
    >
      <option value="system">Auto</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  );
}
