// Reads one zone in moment-timezone's packed form, `NAME|ABBREVIATIONS|OFFSETS|PERIODS|ENDS|POPULATION`. OFFSETS lists
// the zone's distinct offsets, in minutes west of UTC. PERIODS has one digit for each stretch of time, which picks its
// offset. ENDS says when each stretch but the last ends, in minutes: the first since 1970, the others since the end
// before. Numbers are in base 60, so a digit after the point counts seconds. The library has a reader of its own, but
// loading it would load all of Moment.

import { DAY_MS, firstDayOfMonth } from "./gregorian.js";

const DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWX";
const NUMBER = /^(-?)([\da-zA-X]{0,7})(?:\.([\da-zA-X]))?$/;

/** The data spells out a rule that has no end, such as "the last Sunday of March", through this year. */
const LAST_YEAR_MS = firstDayOfMonth(2499, 1) * DAY_MS;

/** From `startsMs[i]` on, the zone's clock reads real time + `offsetsMs[i]`. The first start is -Infinity. */
export interface OffsetChanges {
  readonly startsMs: Float64Array;
  readonly offsetsMs: Int32Array;
}

/** Undefined if the text is damaged. */
export function unpackZone(packed: string): OffsetChanges | undefined {
  const [, , offsetsText = "", periods = "", endsText] = packed.split("|");
  if (endsText === undefined) return undefined;
  const offsets = numbersIn(offsetsText).map((westMs) => 0 - westMs);
  const ends = endsText === "" ? [] : numbersIn(endsText);
  if (ends.length !== periods.length - 1) return undefined;

  const startsMs = new Float64Array(periods.length);
  const offsetsMs = new Int32Array(periods.length);
  let count = 0;
  let startMs = -Infinity;
  for (let period = 0; period < periods.length; period++) {
    const offsetMs = offsets[DIGITS.indexOf(periods.charAt(period))] ?? Number.NaN;
    const endMs = (period === 0 ? 0 : startMs) + (ends[period] ?? Infinity);
    if (!(Math.abs(offsetMs) < DAY_MS && endMs > startMs)) return undefined;
    // A stretch may differ from the one before in its abbreviation alone.
    if (count === 0 || offsetMs !== offsetsMs[count - 1]) {
      startsMs[count] = startMs;
      offsetsMs[count++] = offsetMs;
    }
    startMs = endMs;
  }
  return { startsMs: startsMs.subarray(0, count), offsetsMs: offsetsMs.subarray(0, count) };
}

/** Whether the clocks are still being changed where the data ends. Otherwise the last offset stays. */
export function repeatsForEver({ startsMs }: OffsetChanges): boolean {
  return (startsMs.at(-1) as number) >= LAST_YEAR_MS;
}

/** A zone has up to a thousand numbers, but only a few dozen different ones. */
function numbersIn(list: string): number[] {
  const known = new Map<string, number>();
  return list.split(" ").map((text) => {
    let ms = known.get(text);
    if (ms === undefined) {
      ms = millisecondsOf(text);
      known.set(text, ms);
    }
    return ms;
  });
}

/** NaN unless the text is a number of minutes in base 60. */
function millisecondsOf(text: string): number {
  const [whole, sign, minuteDigits = "", secondDigit = "0"] = NUMBER.exec(text) ?? [];
  if (!whole) return Number.NaN;
  let seconds = 0;
  for (const digit of minuteDigits + secondDigit) seconds = seconds * 60 + DIGITS.indexOf(digit);
  return (sign ? -1000 : 1000) * seconds;
}
