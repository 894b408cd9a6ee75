// The console's addresses: the URL of each place, and the filters in the query string.

import { navigate, useHistoryState, usePathname, useSearch } from "wouter/use-browser-location";
import type { FilterProps, Links } from "../react/index.js";
import { editJobPath, jobPath, NEW_JOB_PATH } from "./job-routes.js";

const PATHS = {
  overview: "/",
  jobs: "/jobs",
  newJob: NEW_JOB_PATH,
  fires: "/fires",
  topics: "/topics",
  deadlines: "/deadlines",
};
const PATHS_BY_ID = { job: jobPath, editJob: editJobPath, fire: (id: string) => `/fires/${encodeURIComponent(id)}` };

function withQuery(path: string, query: [string, string][]): string {
  return query.length > 0 ? `${path}?${new URLSearchParams(query)}` : path;
}

export const LINKS: Links = {
  href: (place) =>
    withQuery(
      "id" in place ? PATHS_BY_ID[place.screen](place.id) : PATHS[place.screen],
      Object.entries(place.filters ?? {}).filter((entry) => !isTrail(entry)),
    ),
  navigate,
};

/** A pager's way back is long and of no use in a shared link, so it is kept with the history entry. */
const isTrail = ([name]: [string, string]): boolean => name.endsWith("Trail");

export function useUrlFilters(): Required<FilterProps> {
  const trails = useHistoryState<Record<string, string> | null>();
  return {
    filters: { ...Object.fromEntries(new URLSearchParams(useSearch())), ...trails },
    onFiltersChange(filters, { replace }) {
      const entries = Object.entries(filters);
      const query = entries.filter((entry) => !isTrail(entry));
      navigate(withQuery(location.pathname, query), { replace, state: Object.fromEntries(entries.filter(isTrail)) });
    },
  };
}

/** Puts the sign-in form in front of the page that the rest of the URL names. */
export const SIGN_IN = "sign-in";

/** The current URL, with the sign-in form or without it. */
export function useSignInHref(signingIn: boolean): string {
  const query = [...new URLSearchParams(useSearch())].filter(([name]) => name !== SIGN_IN);
  return withQuery(usePathname(), signingIn ? [...query, [SIGN_IN, "1"]] : query);
}

/** The path's segments, decoded once. Wouter's own params are half decoded, which confuses ids that hold a `%`. */
export function usePathSegments(): string[] {
  return usePathname()
    .split("/")
    .slice(1)
    .map((segment) => {
      try {
        return decodeURIComponent(segment);
      } catch {
        return segment;
      }
    });
}
