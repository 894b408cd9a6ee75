// A zone is a sorted list of the instants at which its offset changes, unpacked when it is first asked about. The
// data ends in 2499. The Gregorian calendar repeats every 400 years, weekdays included, and so does any rule of the
// form "the last Sunday of March". So a later instant is looked up a whole number of such cycles earlier.

import { DAY_MS } from "./gregorian.js";
import { type OffsetChanges, repeatsForEver, unpackZone } from "./packed-zone.js";
import { ScheduleError, show } from "./schedule-error.js";
import { currentZoneData, findZone, type ZoneData, zoneDataVersion } from "./zone-data.js";

/** A stretch of real time, [startMs, endMs), in which a zone's clock reads real time + `offsetMs`. */
export interface ZoneSpan {
  readonly startMs: number;
  readonly endMs: number;
  readonly offsetMs: number;
  /** The offset just before `startMs`: smaller after a gap, greater when an hour repeats, else the same. */
  readonly previousOffsetMs: number;
}

const CYCLE_MS = 146_097 * DAY_MS;
/** Some 25 days each, so that the slots cover 17 years before they are used again. */
const SLOT_MS = 2 ** 31;
const SLOTS = 256;
const UTC_SPAN: ZoneSpan = { startMs: -Infinity, endMs: Infinity, offsetMs: 0, previousOffsetMs: 0 };

const zones = new Map<string, Zone>();
/** By packed text, which a zone shares with its aliases. */
const unpacked = new Map<string, OffsetChanges>();

/** A zone's offsets, by whichever zone data is in use at the time of asking. */
export class Zone {
  readonly #name: string;
  /** `recent` has the last answer for each slot of time, since a search costs as much as the rest of a next fire. */
  #unpacked: { from: ZoneData; changes: OffsetChanges; recent: (ZoneSpan | undefined)[] } | undefined;

  private constructor(name: string) {
    this.#name = name;
  }

  /** Takes a name from `readZoneName`. */
  static named(name: string): Zone {
    const zone = zones.get(name) ?? new Zone(name);
    zones.set(name, zone);
    return zone;
  }

  /** The span around an instant. Its start or end is infinite where the offset never changes. */
  spanAt(instantMs: number): ZoneSpan {
    if (this.#name === "UTC") return UTC_SPAN;
    const from = currentZoneData();
    if (this.#unpacked?.from !== from) {
      this.#unpacked = { from, changes: changesOf(this.#name), recent: new Array(SLOTS) };
    }
    const { changes, recent } = this.#unpacked;
    const slot = (instantMs / SLOT_MS) & (SLOTS - 1);
    const known = recent[slot];
    if (known !== undefined && instantMs >= known.startMs && instantMs < known.endMs) return known;
    const span = findSpan(changes, instantMs);
    recent[slot] = span;
    return span;
  }
}

export function offsetAt(instantMs: number, zone: string): number {
  return Zone.named(zone).spanAt(instantMs).offsetMs;
}

/**
 * The instants at which the zone's clock shows a reading: none in a gap, two in a repeated hour. A reading is counted
 * like milliseconds of UTC.
 */
export function instantsReading(readingMs: number, zone: string): number[] {
  const offsets = new Set([offsetAt(readingMs - DAY_MS, zone), offsetAt(readingMs + DAY_MS, zone)]);
  return [...offsets].map((offsetMs) => readingMs - offsetMs).filter((ms) => ms + offsetAt(ms, zone) === readingMs);
}

/** The first instant at which the zone's clock shows a reading, or jumps past it. */
export function instantReaching(readingMs: number, zone: string): number {
  const [firstMs] = instantsReading(readingMs, zone);
  return firstMs ?? Zone.named(zone).spanAt(readingMs - offsetAt(readingMs - DAY_MS, zone)).startMs;
}

/** Such as `+05:30`. */
export function formatOffset(offsetMs: number): string {
  return `${offsetMs < 0 ? "-" : "+"}${new Date(Math.abs(offsetMs)).toISOString().slice(11, 16)}`;
}

function changesOf(name: string): OffsetChanges {
  const packed = findZone(name)?.packed ?? "";
  const changes = unpacked.get(packed) ?? unpackZone(packed);
  if (!changes) {
    throw new ScheduleError("timezone", `${show(name)} is not in zone data ${zoneDataVersion()}; supply newer data`);
  }
  unpacked.set(packed, changes);
  return changes;
}

function findSpan(changes: OffsetChanges, instantMs: number): ZoneSpan {
  const { startsMs, offsetsMs } = changes;
  const pastEndMs = instantMs - (startsMs.at(-1) as number);
  const shiftMs = pastEndMs >= 0 && repeatsForEver(changes) ? (Math.floor(pastEndMs / CYCLE_MS) + 1) * CYCLE_MS : 0;
  let low = 0;
  for (let high = startsMs.length; high - low > 1; ) {
    const middle = (low + high) >> 1;
    if ((startsMs[middle] as number) <= instantMs - shiftMs) low = middle;
    else high = middle;
  }
  return {
    startMs: (startsMs[low] as number) + shiftMs,
    endMs: (startsMs[low + 1] ?? Infinity) + shiftMs,
    offsetMs: offsetsMs[low] as number,
    previousOffsetMs: offsetsMs[Math.max(low - 1, 0)] as number,
  };
}
