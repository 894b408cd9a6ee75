import type { Duration, Timestamp } from "@bufbuild/protobuf/wkt";
import { invalid } from "../errors.js";
import { MAX_INSTANT_MS, MIN_INSTANT_MS } from "../schedule/instant.js";

const NANOS_PER_MS = 1_000_000;
const NANOS_PER_SECOND = 1_000_000_000;

/** A deadline rounds up and a "now" rounds down, so that rounding makes nothing early. */
export type Rounding = "up" | "down";

export function toTimestamp(ms: number): Timestamp;
export function toTimestamp(ms: number | undefined): Timestamp | undefined;
export function toTimestamp(atMs: number | undefined): Timestamp | undefined {
  if (atMs === undefined) return undefined;
  // A backoff can end after the year 9999, which JSON cannot say.
  const ms = Math.min(atMs, MAX_INSTANT_MS);
  return {
    $typeName: "google.protobuf.Timestamp",
    seconds: BigInt(Math.floor(ms / 1000)),
    nanos: (ms % 1000) * NANOS_PER_MS,
  };
}

export function toDuration(ms: number): Duration {
  return { ...toTimestamp(ms), $typeName: "google.protobuf.Duration" };
}

/** `field` may be a function, so that a request with many instants builds no names until one is wrong. */
export function instantMs(
  time: Timestamp | undefined,
  rounding: Rounding,
  field: string | (() => string),
): number | undefined {
  if (time === undefined) return undefined;
  const { seconds, nanos } = time;
  const ms =
    Number(seconds) * 1000 + (rounding === "up" ? Math.ceil(nanos / NANOS_PER_MS) : Math.floor(nanos / NANOS_PER_MS));
  const hasValidNanos = nanos >= 0 && nanos < NANOS_PER_SECOND;
  if (hasValidNanos && ms >= MIN_INSTANT_MS && ms <= MAX_INSTANT_MS) return ms;
  const name = typeof field === "string" ? field : field();
  if (!hasValidNanos) throw invalid(`${name}: nanos is ${nanos}; use 0 to 999,999,999`);
  const shown = new Date(ms).toJSON() ?? `${seconds} seconds`;
  throw invalid(`${name}: ${shown} is out of range; use the years 1970 to 9999`);
}

/** Rounds away from zero, so that a tiny span stays positive and a negative one is still refused. */
export function spanMs(span: Duration | undefined): number | undefined {
  if (span === undefined) return undefined;
  return Number(span.seconds) * 1000 + Math.sign(span.nanos) * Math.ceil(Math.abs(span.nanos) / NANOS_PER_MS);
}
