const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
] as const;

/** A span in its two largest units: `3h 5m`. */
export function formatSpan(spanMs: number): string {
  const first = UNITS.findIndex(([, unitMs]) => spanMs >= unitMs);
  if (first < 0) return `${Math.round(spanMs)}ms`;
  let restMs = spanMs;
  return UNITS.slice(first, first + 2)
    .flatMap(([name, unitMs]) => {
      const count = Math.floor(restMs / unitMs);
      restMs %= unitMs;
      return count > 0 ? `${count}${name}` : [];
    })
    .join(" ");
}

export function formatRelative(atMs: number, nowMs: number): string {
  const spanMs = Math.abs(atMs - nowMs);
  if (spanMs < 1000) return "now";
  return atMs > nowMs ? `in ${formatSpan(spanMs)}` : `${formatSpan(spanMs)} ago`;
}

const instant = new Intl.DateTimeFormat(undefined, {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
  timeZoneName: "short",
});

/** In the viewer's zone. */
export const formatInstant = (atMs: number): string => instant.format(atMs);

export const formatCount = (count: number | bigint): string => count.toLocaleString();

export const plural = (count: number | bigint, noun: string): string =>
  `${formatCount(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;
