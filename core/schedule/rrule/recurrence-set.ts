// A recurrence as readings of its zone's clock: those of the RRULE, with RDATE added and EXDATE taken away. A time in
// UTC or in another zone is an instant, which is turned into the readings that fire at it.

import { countBelow } from "../../lower-bound.js";
import { DAY_MS, dayOf } from "../gregorian.js";
import type { Occurrences, Readings } from "../schedule.js";
import { sortedSet } from "../wall-rule.js";
import { instantReaching, Zone } from "../zone.js";
import { currentZoneData, type ZoneData } from "../zone-data.js";
import type { DateValue } from "./date-value.js";
import type { Rule } from "./rule.js";
import { RuleReadings } from "./rule-readings.js";

/** The text of an `rrule` schedule, checked. */
export interface Recurrence {
  readonly timezone: string;
  /** Only the lines that count, unfolded and in upper case. */
  readonly text: string;
  readonly start: DateValue;
  readonly rule: Rule | undefined;
  readonly added: readonly DateValue[];
  readonly excluded: readonly DateValue[];
}

/** Readings in [fromMs, untilMs). */
type Stretch = [fromMs: number, untilMs: number];

interface Compiled {
  readonly zoneData: ZoneData;
  readonly rule: Readings | undefined;
  /** Sorted. None is excluded, or is a reading of the rule. */
  readonly addedMs: readonly number[];
  /** The excluded stretches, sorted and apart: the start of one, its end, the start of the next, and so on. */
  readonly excludedMs: readonly number[];
}

export class RecurrenceSet implements Readings {
  readonly #recurrence: Recurrence;
  #compiled: Compiled;

  constructor(recurrence: Recurrence) {
    this.#recurrence = recurrence;
    this.#compiled = compile(recurrence);
  }

  firstFrom(fromMs: number): number {
    const { rule, addedMs, excludedMs } = this.#current();
    const nextAddedMs = addedMs.length === 0 ? Infinity : (addedMs[countBelow(addedMs, fromMs)] ?? Infinity);
    let readingMs = rule?.firstFrom(fromMs) ?? Infinity;
    while (readingMs < nextAddedMs) {
      const edges = countBelow(excludedMs, readingMs + 1);
      if (edges % 2 === 0) return readingMs;
      readingMs = rule?.firstFrom(excludedMs[edges] as number) ?? Infinity;
    }
    return nextAddedMs;
  }

  within(fromMs: number, untilMs: number): Occurrences {
    const { rule, addedMs, excludedMs } = this.#current();
    const addedEnd = countBelow(addedMs, untilMs);
    let count = Math.max(addedEnd - countBelow(addedMs, fromMs), 0);
    let lastMs = count > 0 ? addedMs[addedEnd - 1] : undefined;
    // The rule counts from the end of each excluded stretch to the start of the next.
    const edges = countBelow(excludedMs, fromMs + 1);
    for (let edge = edges + (edges % 2); rule && edge <= excludedMs.length; edge += 2) {
      const openMs = Math.max(fromMs, excludedMs[edge - 1] ?? fromMs);
      if (openMs >= untilMs) break;
      const part = rule.within(openMs, Math.min(untilMs, excludedMs[edge] ?? untilMs));
      count += part.count;
      if (part.lastMs !== undefined) lastMs = Math.max(part.lastMs, lastMs ?? -Infinity);
    }
    return { count, lastMs };
  }

  /** What the clock reads at an instant changes with the zone's rules. */
  #current(): Compiled {
    if (this.#compiled.zoneData !== currentZoneData()) this.#compiled = compile(this.#recurrence);
    return this.#compiled;
  }
}

function compile({ timezone, start, rule: parts, added, excluded }: Recurrence): Compiled {
  const rule = parts && new RuleReadings(parts, parts.until ? readingAfter(parts.until, timezone) : Infinity);
  const excludedMs: number[] = [];
  const stretches = excluded.flatMap((value) => excludedBy(value, timezone)).sort(([a], [b]) => a - b);
  for (const [fromMs, untilMs] of stretches) {
    const endMs = excludedMs.at(-1) ?? -Infinity;
    if (fromMs > endMs) excludedMs.push(fromMs, untilMs);
    else excludedMs[excludedMs.length - 1] = Math.max(endMs, untilMs);
  }
  const timeOfDayMs = start.readingMs - dayOf(start.readingMs) * DAY_MS;
  // An instant in a second pass has no reading of its own for an EXDATE to take away.
  const excludedInstants = new Set(excluded.flatMap((value) => clockAt(value, timezone)?.instantMs ?? []));
  const listedMs = added.flatMap((value) => {
    const clock = clockAt(value, timezone);
    if (!clock) return value.readingMs + (value.isDate ? timeOfDayMs : 0);
    // In a second pass it waits for the first new reading, since its own would fire early.
    return excludedInstants.has(clock.instantMs) ? [] : Math.max(clock.nowMs, clock.movedFromMs);
  });
  const addedMs = sortedSet(rule ? listedMs : [start.readingMs, ...listedMs]).filter(
    (readingMs) => countBelow(excludedMs, readingMs + 1) % 2 === 0 && rule?.firstFrom(readingMs) !== readingMs,
  );
  return { zoneData: currentZoneData(), rule, addedMs, excludedMs };
}

/** Where the zone's clock stands at a time that is given in another zone. Undefined if it is given in this one. */
function clockAt({ readingMs, zone }: DateValue, timezone: string) {
  if (zone === undefined || zone === timezone) return undefined;
  const instantMs = instantReaching(readingMs, zone);
  const { startMs, previousOffsetMs, offsetMs } = Zone.named(timezone).spanAt(instantMs);
  return {
    instantMs,
    nowMs: instantMs + offsetMs,
    movedFromMs: startMs + previousOffsetMs,
    movedToMs: startMs + offsetMs,
  };
}

/** The first reading that fires later than UNTIL. */
export function readingAfter(until: DateValue, timezone: string): number {
  const clock = clockAt(until, timezone);
  if (!clock) return until.readingMs + (until.isDate ? DAY_MS : 1);
  // In the second pass of a repeated hour, all of that hour's readings have fired.
  return Math.max(clock.nowMs + 1, clock.movedFromMs);
}

function excludedBy(value: DateValue, timezone: string): Stretch[] {
  const clock = clockAt(value, timezone);
  if (!clock) return [[value.readingMs, value.readingMs + (value.isDate ? DAY_MS : 1)]];
  const { nowMs, movedFromMs, movedToMs } = clock;
  if (nowMs < movedFromMs) return [];
  // All the readings in a gap fire at its end.
  if (nowMs === movedToMs) return [[movedFromMs, nowMs + 1]];
  // Calendar programs give a time in a gap the offset from before it, so this instant also stands for that time.
  const unmovedMs = nowMs - movedToMs + movedFromMs;
  const readingsMs = unmovedMs < movedToMs ? [unmovedMs, nowMs] : [nowMs];
  return readingsMs.map((readingMs) => [readingMs, readingMs + 1]);
}
