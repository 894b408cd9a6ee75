import type { ReactNode } from "react";
import { setQueryParams, useQueryParam } from "../address-bar.js";

/** The page token in the URL, which Pager sets. */
export const usePageToken = (param = "page"): string => useQueryParam(param);

export function Pager({ nextPageToken, param = "page" }: { nextPageToken: string; param?: string }): ReactNode {
  const token = usePageToken(param);
  if (!token && !nextPageToken) return null;
  // Tokens only lead forward, so the way back is kept with the history entry. A shared link has none.
  const earlier: string[] = history.state?.[param] ?? [];
  const go = (to: string, trail: string[]) => {
    setQueryParams({ [param]: to }, { state: { ...history.state, [param]: trail } });
    document.activeElement?.closest(".card")?.scrollIntoView();
  };
  return (
    <nav className="pager" aria-label="Pages">
      <button
        type="button"
        className="button small"
        disabled={!token}
        onClick={() => go(earlier.at(-1) ?? "", earlier.slice(0, -1))}
      >
        {token && earlier.length === 0 ? "First page" : "Previous"}
      </button>
      <button
        type="button"
        className="button small"
        disabled={!nextPageToken}
        // While a page loads, the one before it is still shown, and leads to this one.
        onClick={() => nextPageToken !== token && go(nextPageToken, [...earlier, token])}
      >
        Next
      </button>
    </nav>
  );
}
