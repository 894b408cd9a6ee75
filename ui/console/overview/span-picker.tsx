import type { ReactNode } from "react";
import { setQueryParams, useQueryParam } from "../address-bar.js";

const SECONDS = { "15m": 900n, "1h": 3600n, "24h": 86_400n, "7d": 604_800n, "30d": 2_592_000n };
type Span = keyof typeof SECONDS;

/** A span that is kept in the query string, and the buttons that choose it. */
export function useSpan(param: string, label: string, spans: Span[], fallback: Span): [{ seconds: bigint }, ReactNode] {
  const asked = useQueryParam(param);
  const chosen = spans.find((span) => span === asked) ?? fallback;
  const picker = (
    <fieldset className="span-picker" aria-label={label}>
      {spans.map((span) => (
        <button
          key={span}
          type="button"
          className="button quiet small"
          aria-pressed={span === chosen}
          onClick={() => setQueryParams({ [param]: span }, { replace: true })}
        >
          {span}
        </button>
      ))}
    </fieldset>
  );
  return [{ seconds: SECONDS[chosen] }, picker];
}
