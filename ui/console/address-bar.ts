import { navigate, usePathname, useSearch } from "wouter/use-browser-location";

export const firePath = (id: string): string => `/fires/${encodeURIComponent(id)}`;
export const withQuery = (path: string, query: Record<string, string>): string =>
  `${path}?${new URLSearchParams(query)}`;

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

/** Changes the query string; an empty value removes its key. */
export function setQueryParams(
  changes: Record<string, string>,
  options?: { replace?: boolean; state?: unknown },
): void {
  const url = new URL(location.href);
  for (const [key, value] of Object.entries(changes)) {
    if (value === "") url.searchParams.delete(key);
    else url.searchParams.set(key, value);
  }
  navigate(url.pathname + url.search, options);
}

/** A value of the query string, or "". */
export const useQueryParam = (key: string): string => new URLSearchParams(useSearch()).get(key) ?? "";
