export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** A span takes this many widths at most, and one bucket more since it starts inside one. */
const MAX_WIDTHS = 60;
export const MAX_BUCKETS = MAX_WIDTHS + 1;

const WIDEST_MS = 7 * DAY_MS;
const ROUND_WIDTHS_MS = [
  ...[1, 2, 5, 10, 15, 30].map((seconds) => seconds * SECOND_MS),
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE_MS),
  ...[1, 2, 3, 6, 12, 24, 48, 96].map((hours) => hours * HOUR_MS),
];

export function bucketWidthMs(spanMs: number): number {
  return ROUND_WIDTHS_MS.find((widthMs) => widthMs * MAX_WIDTHS >= spanMs) ?? WIDEST_MS;
}

export function bucketStartMs(atMs: number, widthMs: number): number {
  return Math.floor(atMs / widthMs) * widthMs;
}

/** The starts of the buckets that hold the two times, and of those between. */
export function bucketStartsMs(fromMs: number, throughMs: number, widthMs: number): number[] {
  const firstMs = bucketStartMs(fromMs, widthMs);
  return Array.from({ length: Math.floor((throughMs - firstMs) / widthMs) + 1 }, (_, at) => firstMs + at * widthMs);
}
