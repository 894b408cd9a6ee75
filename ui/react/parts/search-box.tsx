import { type ReactNode, useEffect, useState } from "react";
import { useChangeFilters, useFilter } from "../filters.js";

const TYPING_PAUSE_MS = 200;

/** Keeps what is typed among the filters under `param`, and goes back to the first page. */
export function SearchBox({ label, param }: { label: string; param: string }): ReactNode {
  const applied = useFilter(param);
  const changeFilters = useChangeFilters();
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => {
      changeFilters({ [param]: typed, page: "" }, { replace: true });
      setTyped(undefined);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, param, changeFilters]);
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      spellCheck={false}
      autoCapitalize="none"
      value={typed ?? applied}
      onChange={(event) => setTyped(event.target.value)}
    />
  );
}
