import type { MouseEvent, ReactNode } from "react";
import { useChangeFilters, useFilter } from "../filters.js";

/** The trail may end up in a URL, so it is kept short. Further back than this, the pager leads to the first page. */
const TRAIL_PAGES = 20;

/** The page token among the filters, which Pager sets. */
export const usePageToken = (param = "page"): string => useFilter(param);

export function Pager({ nextPageToken, param = "page" }: { nextPageToken: string; param?: string }): ReactNode {
  const token = usePageToken(param);
  // Tokens only lead forward, so those of the earlier pages are kept too, each followed by a comma.
  const trail = useFilter(`${param}Trail`);
  const changeFilters = useChangeFilters();
  if (!token && !nextPageToken) return null;
  const earlier = token ? trail.split(",").slice(0, -1) : [];
  const go = (event: MouseEvent, to: string, passed: string[]) => {
    changeFilters({ [param]: to, [`${param}Trail`]: [...passed.slice(-TRAIL_PAGES), ""].join(",") });
    event.currentTarget.closest(".tocsin-card")?.scrollIntoView();
  };
  return (
    <nav className="tocsin-pager" aria-label={param === "page" ? "Pages" : `Pages of ${param}`}>
      <button
        type="button"
        className="tocsin-button tocsin-small"
        disabled={!token}
        onClick={(event) => go(event, earlier.at(-1) ?? "", earlier.slice(0, -1))}
      >
        {token && earlier.length === 0 ? "First page" : "Previous"}
      </button>
      <button
        type="button"
        className="tocsin-button tocsin-small"
        disabled={!nextPageToken}
        // While a page loads, the one before it is still shown, and leads to this one.
        onClick={(event) => nextPageToken !== token && go(event, nextPageToken, [...earlier, token])}
      >
        Next
      </button>
    </nav>
  );
}
