import { createContext, type ReactNode, useCallback, useContext, useMemo } from "react";
import type { FilterProps, Filters, Origin } from "./host.js";
import { useScreenState, useSelected } from "./screen-state.js";
import { useLatest } from "./use-latest.js";

/** An empty value removes its filter. */
type ChangeFilters = (changes: Filters, how?: { replace: boolean }) => void;

const NONE: Filters = {};
const FiltersContext = createContext<{ filters: Filters; change: ChangeFilters; here?: Origin }>({
  filters: NONE,
  change() {},
});

/** A filter of the screen, or "". */
export const useFilter = (name: string): string => useContext(FiltersContext).filters[name] ?? "";

export const useChangeFilters = (): ChangeFilters => useContext(FiltersContext).change;

export const JOBS: Origin = { to: { screen: "jobs" }, label: "Jobs" };
export const FIRES: Origin = { to: { screen: "fires" }, label: "Fires" };

/** The way back to the screen as it is filtered. */
export function useOrigin(): Origin | undefined {
  const { here, filters } = useContext(FiltersContext);
  return here && { ...here, to: { ...here.to, filters } };
}

interface Props extends FilterProps {
  /** What the provider keeps them under, unless the host does. */
  name: string;
  /** Where a job or a fire that is opened from this screen leads back to. */
  here?: Origin;
  children: ReactNode;
}

export function Filtered({ name, here, filters: given, onFiltersChange, children }: Props): ReactNode {
  const state = useScreenState();
  const kept = useSelected((selected) => selected.filters[name]);
  const filters = given ?? kept ?? NONE;
  const latest = useLatest({ filters, onFiltersChange, isKept: !given });
  const change = useCallback<ChangeFilters>(
    (changes, how = { replace: false }) => {
      const current = latest();
      const next = Object.fromEntries(Object.entries({ ...current.filters, ...changes }).filter(([, value]) => value));
      if (current.isKept) state.update((old) => ({ filters: { ...old.filters, [name]: next } }));
      current.onFiltersChange?.(next, how);
    },
    [latest, name, state],
  );
  const value = useMemo(() => ({ filters, change, here }), [filters, change, here]);
  return <FiltersContext.Provider value={value}>{children}</FiltersContext.Provider>;
}
