import fc from "fast-check";
import moment from "moment-timezone";
import { expect, test } from "vitest";
import { parseSchedule, ScheduleError, summarize } from "../../core/schedule/index.js";
import { MAX_INSTANT_MS } from "../../core/schedule/instant.js";

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;

const check = (numRuns, ...property) => fc.assert(fc.property(...property), { seed: 7446, numRuns });
const integer = (min, max) => fc.integer({ min, max });
const some = (item) => fc.array(item, { minLength: 1, maxLength: 3 });
const range = (first, last, step = 1) =>
  Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, index) => first + index * step);

const TRANSITIONS = [
  ["America/New_York", "2025-03-09T07:00Z"],
  ["America/New_York", "2025-11-02T06:00Z"],
  ["America/Santiago", "2025-04-06T03:00Z"],
  ["America/Santiago", "2025-09-07T04:00Z"],
  ["America/St_Johns", "2010-11-07T02:31Z"],
  ["Australia/Lord_Howe", "2025-04-05T15:00Z"],
  ["Australia/Lord_Howe", "2025-10-04T15:30Z"],
  ["Africa/Casablanca", "2025-02-23T02:00Z"],
  ["Antarctica/Troll", "2025-10-26T01:00Z"],
  ["Asia/Kathmandu", "1985-12-31T18:30Z"],
  ["Pacific/Apia", "2011-12-30T10:00Z"],
].map(([timezone, time]) => ({ timezone, transitionMs: Date.parse(time) }));

/** A cron field's text, with the values that it stands for. */
function field(min, max) {
  const all = fc.constant({ text: "*", values: range(min, max) });
  const stepped = integer(1, max).map((step) => ({ text: `*/${step}`, values: range(min, max, step) }));
  const listed = some(integer(min, max)).map((values) => ({ text: values.join(), values }));
  const ranged = fc.tuple(integer(min, max), integer(min, max), integer(1, 3)).map(([a, b, step]) => {
    const [first, last] = [Math.min(a, b), Math.max(a, b)];
    return { text: `${first}-${last}/${step}`, values: range(first, last, step) };
  });
  return fc.oneof(all, stepped, listed, ranged);
}

const mostlyAll = (min, max) => fc.oneof(fc.constant({ text: "*", values: range(min, max) }), field(min, max));
const cronFields = fc
  .tuple(field(0, 59), field(0, 23), mostlyAll(1, 31), mostlyAll(1, 12), mostlyAll(0, 6))
  .filter(([, , day]) => Math.min(...day.values) < 30);
const cronOf = (fields) => ({ expression: fields.map(({ text }) => text).join(" ") });

const instants = fc.oneof(integer(0, Date.UTC(2040, 0)), integer(0, MAX_INSTANT_MS));
const times = some(fc.record({ hour: integer(0, 23), minute: integer(0, 59) }));
const dates = instants.map((ms) => new Date(ms));
const kinds = fc.oneof(
  { weight: 4, arbitrary: fc.record({ cron: cronFields.map(cronOf) }) },
  fc.record({ at: fc.record({ time: dates }) }),
  fc.record({
    every: fc.record({ interval: integer(MINUTE_MS, DAY_MS), anchor: fc.option(dates) }),
  }),
  fc.record({ daily: fc.record({ times }) }),
  fc.record({ weekly: fc.record({ daysOfWeek: some(integer(0, 7)), times }) }),
  fc.record({ monthly: fc.record({ daysOfMonth: some(integer(1, 31)), times }) }),
);
const zones = fc.constantFrom("UTC", "Africa/Monrovia", ...TRANSITIONS.map(({ timezone }) => timezone));
const schedules = fc.tuple(zones, kinds).map(([timezone, kind]) => parseSchedule({ timezone, ...kind }));

function enumerate(schedule, afterMs, throughMs) {
  const fires = [];
  for (let ms = schedule.nextAfter(afterMs); ms <= throughMs; ms = schedule.nextAfter(ms)) fires.push(ms);
  return fires;
}

/** Ticks through real minutes as a cron daemon does, with none of the library's arithmetic. */
function daemonFires([minute, hour, day, month, weekday], clock) {
  const matches = (readingMs) => {
    const date = new Date(readingMs);
    const [byDate, byWeekday] = [day.values.includes(date.getUTCDate()), weekday.values.includes(date.getUTCDay())];
    return (
      minute.values.includes(date.getUTCMinutes()) &&
      hour.values.includes(date.getUTCHours()) &&
      month.values.includes(date.getUTCMonth() + 1) &&
      (day.text === "*" || weekday.text === "*" ? byDate && byWeekday : byDate || byWeekday)
    );
  };
  const wildcard = minute.text.startsWith("*") || hour.text.startsWith("*");
  let unseenMs = clock[0].readingMs;
  return clock.flatMap(({ instantMs, readingMs }) => {
    let fires = wildcard && matches(readingMs);
    for (; !wildcard && unseenMs <= readingMs; unseenMs += MINUTE_MS) fires ||= matches(unseenMs);
    return fires ? [instantMs] : [];
  });
}

test.each(TRANSITIONS)("agrees with a minute-by-minute daemon in $timezone at $transitionMs", (transition) => {
  const { timezone, transitionMs } = transition;
  const zone = moment.tz.zone(timezone);
  expect(zone.utcOffset(transitionMs)).not.toBe(zone.utcOffset(transitionMs - 1000));
  const clock = range(transitionMs - DAY_MS / 2, transitionMs + DAY_MS / 2, MINUTE_MS).map((instantMs) => ({
    instantMs,
    readingMs: instantMs - zone.utcOffset(instantMs) * MINUTE_MS,
  }));
  const nearby = fc.tuple(integer(-150, 150), integer(-1, 1)).map(([n, ms]) => transitionMs + n * MINUTE_MS + ms);
  check(100, cronFields, nearby, nearby, (fields, afterMs, throughMs) => {
    const schedule = parseSchedule({ timezone, cron: cronOf(fields) });
    const expected = daemonFires(fields, clock);
    expect(enumerate(schedule, clock[0].instantMs - 1, clock.at(-1).instantMs)).toEqual(expected);
    const inSpan = expected.filter((ms) => ms > afterMs && ms <= throughMs);
    expect(enumerate(schedule, afterMs, throughMs)).toEqual(inSpan);
    expect(schedule.between(afterMs, throughMs)).toEqual({ count: inSpan.length, lastMs: inSpan.at(-1) });
  });
});

test("the next fire is strictly after, and never goes back as time goes on", () => {
  check(500, schedules, instants, integer(0, 2 * DAY_MS), (schedule, afterMs, laterByMs) => {
    const fireMs = schedule.nextAfter(afterMs) ?? Infinity;
    expect(fireMs).toBeGreaterThan(afterMs);
    expect(schedule.nextAfter(afterMs + laterByMs) ?? Infinity).toBeGreaterThanOrEqual(fireMs);
  });
});

test("the count equals the enumeration", () => {
  check(300, schedules, instants, integer(0, 70 * DAY_MS), (schedule, afterMs, spanMs) => {
    const fires = enumerate(schedule, afterMs, afterMs + spanMs);
    expect(schedule.between(afterMs, afterMs + spanMs)).toEqual({ count: fires.length, lastMs: fires.at(-1) });
  });
});

test("the calendar agrees with Date in any year", () => {
  check(500, integer(1970, 9999), integer(1, 12), integer(1, 28), (year, month, day) => {
    const dateMs = Date.UTC(year, month - 1, day, 12);
    expect(parseSchedule(`0 12 ${day} ${month} *`).nextAfter(dateMs - 300 * DAY_MS)).toBe(dateMs);
    expect(parseSchedule(`0 12 * * ${new Date(dateMs).getUTCDay()}`).nextAfter(dateMs - 6 * DAY_MS)).toBe(dateMs);
  });
});

test("the stored form reads back as the same schedule", () => {
  check(300, schedules, instants, (schedule, afterMs) => {
    const stored = JSON.stringify(schedule.json);
    expect(JSON.stringify(parseSchedule(stored).json)).toBe(stored);
    expect(parseSchedule(stored).nextAfter(afterMs)).toBe(schedule.nextAfter(afterMs));
    expect(summarize(stored)).toMatch(/^(At|Every|Minutes|On|Once)\b(?!.*(undefined|NaN))/);
  });
});

test("any input gives a schedule or a ScheduleError", () => {
  const token = fc.constantFrom(..."* * * ? / - , 0 1 7 31 99 L W # SUN feb @ {".split(" "));
  const cronLike = fc.array(fc.string({ unit: token, minLength: 1, maxLength: 3 }), { minLength: 5, maxLength: 5 });
  const anything = fc.anything({ withBigInt: true, withDate: true, withNullPrototype: true, withSparseArray: true });
  const members = { cron: "expression dayRule", at: "time", every: "interval anchor", weekly: "daysOfWeek times" };
  const shaped = Object.entries(members).map(([kind, keys]) =>
    fc.record({ [kind]: fc.dictionary(fc.constantFrom(...keys.split(" ")), anything) }),
  );
  const zoned = fc.record({ timezone: anything, at: fc.constant({ time: 0 }) });
  const texts = [fc.string({ unit: "binary" }), cronLike.map((fields) => fields.join(" "))];
  check(3000, fc.oneof(...texts, anything, zoned, ...shaped), (input) => {
    try {
      summarize(input);
      parseSchedule(input).nextAfter(0);
    } catch (error) {
      expect(error).toBeInstanceOf(ScheduleError);
    }
  });
});
