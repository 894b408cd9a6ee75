import type { ReactNode } from "react";
import { useChangeFilters, useFilter } from "../filters.js";

const SECONDS = { "15m": 900n, "1h": 3600n, "24h": 86_400n, "7d": 604_800n, "30d": 2_592_000n };
type Span = keyof typeof SECONDS;

/** A span that is kept among the filters, and the buttons that choose it. */
export function useSpan(param: string, label: string, spans: Span[], fallback: Span): [{ seconds: bigint }, ReactNode] {
  const asked = useFilter(param);
  const changeFilters = useChangeFilters();
  const chosen = spans.find((span) => span === asked) ?? fallback;
  const picker = (
    <fieldset className="tocsin-span-picker" aria-label={label}>
      {spans.map((span) => (
        <button
          key={span}
          type="button"
          className="tocsin-button tocsin-quiet tocsin-small"
          aria-pressed={span === chosen}
          onClick={() => changeFilters({ [param]: span }, { replace: true })}
        >
          {span}
        </button>
      ))}
    </fieldset>
  );
  return [{ seconds: SECONDS[chosen] }, picker];
}
