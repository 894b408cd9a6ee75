import { IANAZone } from "luxon";
import { DAY_MS, MINUTE_MS } from "./calendar.js";

/** A stretch of real time, [startMs, endMs), in which a zone's clock reads real time + `offsetMs`. */
export interface ZoneSpan {
  readonly startMs: number;
  readonly endMs: number;
  readonly offsetMs: number;
  /** The offset just before `startMs`: smaller after a gap, greater when an hour repeats, else the same. */
  readonly previousOffsetMs: number;
}

// A change that is undone between two probes would go unseen. Since 1970 the shortest has lasted nearly 7 days.
const PROBE_MS = 4 * DAY_MS;
const PERIOD_MS = 16 * PROBE_MS;
const PERIODS_PER_ZONE = 2 ** 16;
/** About 5,700 years, shared by all zones. */
const MAX_CACHED_PERIODS = 2 ** 15;

const UTC_SPAN: ZoneSpan = { startMs: -Infinity, endMs: Infinity, offsetMs: 0, previousOffsetMs: 0 };

const zones = new Map<string, Zone>();
const periods = new Map<number, ZoneSpan[]>();

/** A zone's offsets, looked up one period at a time and remembered, since one look-up costs as much as 100 fires. */
export class Zone {
  readonly #name: string;
  readonly #firstKey: number;

  private constructor(name: string) {
    this.#name = name;
    this.#firstKey = zones.size * PERIODS_PER_ZONE;
  }

  /** Takes a name from `readZoneName`. */
  static named(name: string): Zone {
    const zone = zones.get(name) ?? new Zone(name);
    zones.set(name, zone);
    return zone;
  }

  /** The span around an instant of the years 1970 to 9999. It may end where the offset does not change. */
  spanAt(instantMs: number): ZoneSpan {
    if (this.#name === "UTC") return UTC_SPAN;
    const period = (instantMs / PERIOD_MS) | 0;
    const spans = periods.get(this.#firstKey + period) ?? this.#load(period);
    let index = 0;
    while ((spans[index] as ZoneSpan).endMs <= instantMs) index++;
    return spans[index] as ZoneSpan;
  }

  #load(period: number): ZoneSpan[] {
    if (periods.size >= MAX_CACHED_PERIODS) periods.clear();
    // Starting one probe early finds a repeated hour that began in the period before.
    const spans = findSpans(IANAZone.create(this.#name), period * PERIOD_MS - PROBE_MS, (period + 1) * PERIOD_MS);
    periods.set(this.#firstKey + period, spans);
    return spans;
  }
}

function findSpans(zone: IANAZone, fromMs: number, untilMs: number): ZoneSpan[] {
  const offsetAt = (instantMs: number) => Math.round(zone.offset(instantMs) * MINUTE_MS);
  const spans: ZoneSpan[] = [];
  let startMs = fromMs;
  let offsetMs = offsetAt(fromMs);
  let previousOffsetMs = offsetMs;
  for (let probeMs = fromMs + PROBE_MS; probeMs <= untilMs; probeMs += PROBE_MS) {
    const probedOffsetMs = offsetAt(probeMs);
    while (offsetMs !== probedOffsetMs) {
      const endMs = firstSecond(Math.max(startMs, probeMs - PROBE_MS), probeMs, (ms) => offsetAt(ms) !== offsetMs);
      spans.push({ startMs, endMs, offsetMs, previousOffsetMs });
      startMs = endMs;
      previousOffsetMs = offsetMs;
      offsetMs = offsetAt(endMs);
    }
  }
  spans.push({ startMs, endMs: untilMs, offsetMs, previousOffsetMs });
  return spans;
}

/** Bisects (afterMs, throughMs]. Offsets change only on whole seconds. */
function firstSecond(afterMs: number, throughMs: number, hasChanged: (instantMs: number) => boolean): number {
  let lowMs = afterMs;
  let highMs = throughMs;
  while (highMs - lowMs > 1000) {
    const middleMs = lowMs + Math.floor((highMs - lowMs) / 2000) * 1000;
    if (hasChanged(middleMs)) highMs = middleMs;
    else lowMs = middleMs;
  }
  return highMs;
}
