import { type ReactNode, useState } from "react";

const THEME_KEY = "tocsin.theme";

export function restoreTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "system";
}

export function ThemeSwitch(): ReactNode {
  const [theme, setTheme] = useState(document.documentElement.dataset.theme);
  function choose(choice: string): void {
    localStorage.setItem(THEME_KEY, choice);
    restoreTheme();
    setTheme(choice);
  }
  return (
    <select className="theme-switch" aria-label="Theme" value={theme} onChange={(event) => choose(event.target.value)}>
      <option value="system">Auto</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  );
}
