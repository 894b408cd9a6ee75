// The app's router. A place's address is its screen, with its id and its filters as the query: /job?id=rye.
import { useSyncExternalStore } from "react";

export const href = ({ screen, id, filters }) => `/${screen}?${new URLSearchParams({ ...(id && { id }), ...filters })}`;

export function navigate(address, { replace } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("navigated"));
}

function subscribe(onChange) {
  const stop = new AbortController();
  for (const type of ["popstate", "navigated"]) addEventListener(type, onChange, { signal: stop.signal });
  return () => stop.abort();
}

export function usePlace() {
  const { pathname, searchParams } = new URL(useSyncExternalStore(subscribe, () => location.href));
  const { id, ...filters } = Object.fromEntries(searchParams);
  return { screen: pathname.slice(1) || "jobs", id, filters };
}
