import { type ReactNode, useEffect, useState } from "react";
import { setQueryParams, useQueryParam } from "../address-bar.js";

const TYPING_PAUSE_MS = 200;

/** Keeps what is typed in the query string under `param`, and goes back to the first page. */
export function SearchBox({ label, param }: { label: string; param: string }): ReactNode {
  const applied = useQueryParam(param);
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => {
      setQueryParams({ [param]: typed, page: "" }, { replace: true });
      setTyped(undefined);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, param]);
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
