// Holds random rules against a reading that lists every period from DTSTART on, and then follows the zone's clock.

import fc from "fast-check";
import moment from "moment-timezone";
import { expect, test } from "vitest";
import { parseSchedule, summarize } from "../../core/schedule/index.js";

const MINUTE_MS = 60_000;
const HOUR_MS = 3_600_000;
const DAY_MS = 86_400_000;
const WEEKDAYS = ["SU", "MO", "TU", "WE", "TH", "FR", "SA"];
/** The length of a period if it is fixed, and how far to either side of the clock change a rule is followed. */
const FREQUENCIES = {
  SECONDLY: [1000, HOUR_MS],
  MINUTELY: [MINUTE_MS, DAY_MS],
  HOURLY: [HOUR_MS, 9 * DAY_MS],
  DAILY: [DAY_MS, 99 * DAY_MS],
  WEEKLY: [7 * DAY_MS, 400 * DAY_MS],
  MONTHLY: [Infinity, 500 * DAY_MS],
  YEARLY: [Infinity, 1200 * DAY_MS],
};
const CHANGES = [
  ["America/New_York", "2025-03-09T07:00Z"],
  ["America/New_York", "2025-11-02T06:00Z"],
  ["America/Santiago", "2025-04-06T03:00Z"],
  ["America/Santiago", "2025-09-07T04:00Z"],
  ["Australia/Lord_Howe", "2025-10-04T15:30Z"],
  ["Pacific/Apia", "2011-12-30T10:00Z"],
];

const integer = (min, max) => fc.integer({ min, max });
const maybe = (item) => fc.option(item, { freq: 2, nil: undefined });
const rarely = (item) => fc.oneof({ weight: 3, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary: item });
const some = (item, maxLength = 3) => fc.uniqueArray(item, { minLength: 1, maxLength });
const signed = (max) => integer(-max, max).filter((value) => value !== 0);
const stamp = (ms) => moment.utc(ms).format("YYYYMMDDTHHmmss");

const partsOf = (FREQ) =>
  fc.record({
    FREQ: fc.constant(FREQ),
    INTERVAL: fc.constantFrom(1, 1, 2, 3, 7, 25, 90),
    WKST: fc.constantFrom(...WEEKDAYS),
    COUNT: rarely(integer(1, 200)),
    BYMONTH: rarely(some(integer(1, 12), 9)),
    BYDAY: maybe(
      some(
        fc
          .tuple(/MONTHLY|YEARLY/.test(FREQ) ? rarely(signed(5)) : fc.constant(undefined), fc.constantFrom(...WEEKDAYS))
          .map((pair) => pair.join("")),
        6,
      ),
    ),
    ...(FREQ !== "WEEKLY" && { BYMONTHDAY: rarely(some(signed(31), 20)) }),
    ...(FREQ === "YEARLY" && {
      BYYEARDAY: rarely(some(signed(366), 30)),
      BYWEEKNO: rarely(some(fc.constantFrom(1, 10, 44, 52, 53, -1, -52, -53))),
    }),
    BYHOUR: maybe(some(fc.constantFrom(0, 1, 2, 3, 23))),
    BYMINUTE: maybe(some(fc.constantFrom(0, 15, 30, 59), 2)),
    BYSECOND: rarely(some(fc.constantFrom(0, 1, 59), 2)),
    BYSETPOS: rarely(some(signed(3))),
  });

function weekOf(date, weekStart) {
  const startOf = (ms) => ms - ((new Date(ms).getUTCDay() - weekStart + 7) % 7) * DAY_MS;
  const firstWeekOf = (year) => startOf(Date.UTC(year, 0, 4));
  const year = [1, 0, -1].map((shift) => date.year() + shift).find((candidate) => firstWeekOf(candidate) <= +date);
  const weeksTo = (ms) => (ms - startOf(+date)) / (7 * DAY_MS);
  return [1 - weeksTo(firstWeekOf(year)), -weeksTo(firstWeekOf(year + 1))];
}

function allowsDay(parts, date, start) {
  const { FREQ, BYMONTH, BYDAY, BYMONTHDAY, BYYEARDAY, BYWEEKNO } = parts;
  const inMonth = [date.date(), date.date() - date.daysInMonth() - 1];
  const inYear = [date.dayOfYear(), date.dayOfYear() - (date.isLeapYear() ? 367 : 366)];
  const [fromStart, fromEnd] = FREQ === "MONTHLY" || BYMONTH ? inMonth : inYear;
  const names = ["", Math.ceil(fromStart / 7), Math.floor(fromEnd / 7)].map((nth) => nth + WEEKDAYS[date.day()]);
  const has = (list, values) => !list || values.some((value) => list.includes(value));
  if (!has(BYMONTH, [date.month() + 1]) || !has(BYMONTHDAY, inMonth) || !has(BYYEARDAY, inYear)) return false;
  if (!has(BYDAY, names) || (BYWEEKNO && !has(BYWEEKNO, weekOf(date, WEEKDAYS.indexOf(parts.WKST))))) return false;
  if (BYDAY || BYMONTHDAY || BYYEARDAY) return true;
  if (FREQ === "WEEKLY" || BYWEEKNO) return date.day() === start.day();
  if (FREQ === "YEARLY" && !BYMONTH && date.month() !== start.month()) return false;
  return !/MONTHLY|YEARLY/.test(FREQ) || date.date() === start.date();
}

function readingsOf(parts, startMs, endMs) {
  const start = moment.utc(startMs);
  const unit = parts.FREQ === "DAILY" ? "day" : parts.FREQ.slice(0, -2).toLowerCase();
  const [periodMs] = FREQUENCIES[parts.FREQ];
  const period = start.clone().startOf(unit === "week" ? "day" : unit);
  while (unit === "week" && WEEKDAYS[period.day()] !== parts.WKST) period.subtract(1, "day");
  const readings: number[] = [];
  for (; +period <= endMs; period.add(parts.INTERVAL, unit)) {
    const valuesOf = (list, name, unitMs) =>
      periodMs > unitMs
        ? (list ?? [start.get(name)])
        : [period.get(name)].filter((value) => list?.includes(value) ?? true);
    const set: number[] = [];
    const periodEndMs = +period.clone().add(1, unit);
    for (const date = period.clone().startOf("day"); +date < periodEndMs; date.add(1, "day")) {
      if (!allowsDay(parts, date, start)) continue;
      for (const hour of valuesOf(parts.BYHOUR, "hour", HOUR_MS)) {
        for (const minute of valuesOf(parts.BYMINUTE, "minute", MINUTE_MS)) {
          for (const second of valuesOf(parts.BYSECOND, "second", 1000))
            set.push(+date + hour * HOUR_MS + minute * MINUTE_MS + second * 1000);
        }
      }
    }
    set.sort((a, b) => a - b);
    readings.push(
      ...set.filter((_, at) => parts.BYSETPOS?.some((pos) => pos === at + 1 || pos === at - set.length) ?? true),
    );
  }
  return readings
    .filter((ms) => ms >= startMs)
    .slice(0, parts.COUNT)
    .filter((ms) => ms <= endMs);
}

/** The first instant at which the clock shows the reading or has passed it. */
function fireOf(readingMs, { untils, offsets }) {
  const span = untils.findIndex((untilMs, at) => readingMs + offsets[at] * MINUTE_MS < untilMs);
  return Math.max(readingMs + offsets[span] * MINUTE_MS, untils[span - 1]);
}

test.each(Object.keys(FREQUENCIES))("%s rules fire and count as a list of their periods does", (frequency) => {
  const reachMs = FREQUENCIES[frequency][1];
  const share = integer(0, 1000).map((value) => value / 1000);
  const shares = fc.array(share, { minLength: 5, maxLength: 5 });
  let compared = 0;
  const property = fc.property(
    partsOf(frequency),
    fc.constantFrom(...CHANGES),
    shares,
    (parts, [name, time], [lead, drop, add, from, through]) => {
      fc.pre(!parts.BYWEEKNO || !/\d/.test(String(parts.BYDAY)));
      const zone = moment.tz.zone(name);
      const changeMs = Date.parse(time) + moment.tz(Date.parse(time) - 1, name).utcOffset() * MINUTE_MS;
      const startMs = changeMs - Math.round((lead * reachMs) / 1000) * 1000;
      const endMs = changeMs + reachMs;
      const all = readingsOf(parts, startMs, endMs);
      const excludedMs = all[Math.floor(drop * all.length)] ?? startMs;
      const addedMs = startMs + Math.round((add * reachMs) / 1000) * 1000 + 1000;
      const readings = [...all, addedMs].filter((ms) => ms !== excludedMs);
      fc.pre(readings.length > 0);
      // Later readings may fire together with the last one that is listed.
      const lastMs = fireOf(endMs, zone) - 1;
      const fires = [...new Set(readings.map((ms) => fireOf(ms, zone)))]
        .filter((ms) => ms <= lastMs)
        .sort((a, b) => a - b);

      const rule = Object.entries(parts).flatMap(([part, value]) => (value === undefined ? [] : `${part}=${value}`));
      const text = `DTSTART:${stamp(startMs)}\nRRULE:${rule.join(";")}\nEXDATE:${stamp(excludedMs)}\nRDATE:${stamp(addedMs)}`;
      const schedule = parseSchedule({ timezone: name, rrule: { text } });
      const found: number[] = [];
      for (let ms = schedule.nextAfter(0); ms !== undefined && ms <= lastMs; ms = schedule.nextAfter(ms))
        found.push(ms);
      expect(found, text).toEqual(fires);
      const afterMs = Date.parse(time) - Math.floor(from * reachMs);
      for (const throughMs of [lastMs, afterMs + Math.floor(through * (lastMs - afterMs))]) {
        const inside = fires.filter((ms) => ms > afterMs && ms <= throughMs);
        expect(schedule.between(afterMs, throughMs), text).toEqual({ count: inside.length, lastMs: inside.at(-1) });
      }
      expect(summarize(schedule)).not.toMatch(/undefined|NaN| {2}| ,/);
      compared += fires.length;
    },
  );
  fc.assert(property, { seed: 5545, numRuns: frequency === "SECONDLY" ? 15 : 60 });
  expect(compared).toBeGreaterThan(200);
});
