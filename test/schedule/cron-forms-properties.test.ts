// The dialects and the forms with L, W and #, against readings that try every day or every second.

import fc from "fast-check";
import moment from "moment-timezone";
import { expect, test } from "vitest";
import { NeverMatchesError } from "../../core/schedule/cron.js";
import { parseSchedule, type Schedule, ScheduleError, summarize } from "../../core/schedule/index.js";

const HOUR_MS = 3_600_000;
const DAY_MS = 86_400_000;
const SEED = 1503;

const integer = (min: number, max: number) => fc.integer({ min, max });
const range = (first: number, last: number, step = 1) =>
  Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, index) => first + index * step);

function enumerate(schedule: Schedule, afterMs: number, throughMs: number): number[] {
  const fires: number[] = [];
  for (let ms = schedule.nextAfter(afterMs); ms !== undefined && ms <= throughMs; ms = schedule.nextAfter(ms)) {
    fires.push(ms);
  }
  return fires;
}

function expectFires(schedule: Schedule, all: number[], afterMs: number, throughMs: number): void {
  const fires = all.filter((ms) => ms > afterMs && ms <= throughMs);
  expect(enumerate(schedule, afterMs, throughMs).join()).toBe(fires.join());
  expect(schedule.between(afterMs, throughMs)).toEqual({ count: fires.length, lastMs: fires.at(-1) });
}

/** An item of a day field, and the days of a month that it picks. */
type DayItem = { text: string; pick(month: Date[]): (Date | undefined)[] };

const isWorkday = (day: Date) => day.getUTCDay() % 6 !== 0;
function nearestWorkday(month: Date[], day: Date | undefined): Date | undefined {
  const distance = (other: Date) => Math.abs(Number(other) - Number(day));
  return day && month.filter(isWorkday).sort((a, b) => distance(a) - distance(b))[0];
}

const dateItems = (last: number) =>
  fc.oneof<fc.Arbitrary<DayItem>[]>(
    integer(1, last).map((date) => ({ text: `${date}`, pick: (month) => [month[date - 1]] })),
    integer(1, last).map((date) => ({ text: `${date}W`, pick: (month) => [nearestWorkday(month, month[date - 1])] })),
    integer(1, last - 1).map((back) => ({ text: `L-${back}`, pick: (month) => [month.at(-1 - back)] })),
    fc.constant({ text: "L", pick: (month) => [month.at(-1)] }),
    fc.constant({ text: "LW", pick: (month) => [month.findLast(isWorkday)] }),
  );

const weekdayItems = (sunday: number) =>
  fc.tuple(integer(0, 6), integer(-1, 5)).map(([weekday, nth]): DayItem => {
    const all = (month: Date[]) => month.filter((day) => day.getUTCDay() === weekday);
    if (nth === 0) return { text: `${weekday + sunday}`, pick: all };
    if (nth < 0) return { text: `${weekday + sunday}L`, pick: (month) => [all(month).at(-1)] };
    return { text: `${weekday + sunday}#${nth}`, pick: (month) => [all(month)[nth - 1]] };
  });

/** Every shape of month comes up in 28 years. */
const MONTHS = range(0, 28 * 12 - 1).map((index) =>
  range(Date.UTC(2090, index), Date.UTC(2090, index + 1) - 1, DAY_MS).map((ms) => new Date(ms)),
);
const [START_MS, END_MS] = [Date.UTC(2090, 0) - 1, Date.UTC(2118, 0) - 1];
const picked = (items: DayItem[]) =>
  new Set(
    MONTHS.flatMap((month) => items.flatMap((item) => item.pick(month))).flatMap((day) => (day ? [Number(day)] : [])),
  );
const some = (item: fc.Arbitrary<DayItem>) => fc.array(item, { minLength: 1, maxLength: 2 });
const textOf = (items: DayItem[]) => items.map(({ text }) => text).join();
const sorted = (days: Iterable<number>) => [...days].sort((a, b) => a - b);

test("with no dialect a day matches by either field", () => {
  const property = fc.property(some(dateItems(31)), some(weekdayItems(0)), (dates, weekdays) => {
    const schedule = parseSchedule(`0 0 ${textOf(dates)} * ${textOf(weekdays)}`);
    expectFires(schedule, sorted(picked([...dates, ...weekdays])), START_MS, END_MS);
  });
  fc.assert(property, { seed: SEED, numRuns: 60 });
});

test("under Spring a day matches by both fields, or the expression is refused", () => {
  const property = fc.property(some(dateItems(27)), some(weekdayItems(0)), (dates, weekdays) => {
    const byWeekday = picked(weekdays);
    const fires = sorted(picked(dates)).filter((ms) => byWeekday.has(ms));
    const parse = () =>
      parseSchedule({ cron: { expression: `0 0 0 ${textOf(dates)} * ${textOf(weekdays)}`, dialect: "spring" } });
    if (fires.length === 0) expect(parse).toThrow(NeverMatchesError);
    else expectFires(parse(), fires, START_MS, END_MS);
  });
  fc.assert(property, { seed: SEED, numRuns: 60 });
});

test("under Quartz and AWS, Sunday is 1 and the years end the schedule", () => {
  const days = fc.oneof(
    dateItems(28).map((item) => ({ item, text: `${item.text} * ?` })),
    weekdayItems(1).map((item) => ({ item, text: `? * ${item.text}` })),
  );
  const years = fc.array(integer(2090, 2117), { minLength: 1, maxLength: 4 });
  const property = fc.property(days, years, fc.boolean(), ({ item, text }, years, isQuartz) => {
    const expression = `${isQuartz ? "0 " : ""}0 0 ${text} ${years.join()}`;
    const schedule = parseSchedule({ cron: { expression, dialect: isQuartz ? "quartz" : "aws" } });
    const fires = sorted(picked([item])).filter((ms) => years.includes(new Date(ms).getUTCFullYear()));
    expectFires(schedule, fires, 0, Date.UTC(9999, 0));
  });
  fc.assert(property, { seed: SEED, numRuns: 60 });
});

/** A field of Quartz with values from 0 to `size - 1`. Its ranges may wrap around. */
function timeField(size: number): fc.Arbitrary<{ text: string; values: number[] }> {
  const value = integer(0, size - 1);
  return fc.oneof(
    integer(1, size - 1).map((step) => ({ text: `*/${step}`, values: range(0, size - 1, step) })),
    fc.array(value, { minLength: 1, maxLength: 4 }).map((values) => ({ text: values.join(), values })),
    fc.tuple(value, value, integer(1, 3)).map(([first, length, step]) => ({
      text: `${first}-${(first + length) % size}/${step}`,
      values: range(first, first + length, step).map((each) => each % size),
    })),
  );
}

test.each([
  ["America/New_York", "2025-03-09T07:00Z"],
  ["America/New_York", "2025-11-02T06:00Z"],
  ["Australia/Lord_Howe", "2025-04-05T15:00Z"],
  ["Australia/Lord_Howe", "2025-10-04T15:30Z"],
  ["America/Santiago", "2025-09-07T04:00Z"],
])("seconds agree with a second-by-second daemon in %s at %s", (timezone, time) => {
  const changeMs = Date.parse(time);
  const zone = moment.tz.zone(timezone) as moment.MomentZone;
  expect(zone.utcOffset(changeMs)).not.toBe(zone.utcOffset(changeMs - 1000));
  const [firstMs, lastMs] = [changeMs - 2 * HOUR_MS, changeMs + 2 * HOUR_MS];
  const clock = range(firstMs, lastMs, 1000).map((ms) => [ms, ms / 1000 - zone.utcOffset(ms) * 60] as const);
  const nearby = integer(firstMs, lastMs);
  const property = fc.property(
    timeField(60),
    timeField(60),
    timeField(24),
    nearby,
    nearby,
    (second, minute, hour, a, b) => {
      const matches = (reading: number) =>
        hour.values.includes(Math.floor(reading / 3600) % 24) &&
        minute.values.includes(Math.floor(reading / 60) % 60) &&
        second.values.includes(reading % 60);
      const isWildcard = minute.text.startsWith("*") || hour.text.startsWith("*");
      let unseen = clock[0]?.[1] as number;
      const fires = clock.flatMap(([ms, reading]) => {
        let isDue = isWildcard && matches(reading);
        for (; !isWildcard && unseen <= reading; unseen++) isDue ||= matches(unseen);
        return isDue ? [ms] : [];
      });
      const expression = `${second.text} ${minute.text} ${hour.text} * * ? 2025`;
      const schedule = parseSchedule({ timezone, cron: { expression, dialect: "quartz" } });
      expectFires(schedule, fires, firstMs - 1, lastMs);
      expectFires(schedule, fires, a, b);
    },
  );
  fc.assert(property, { seed: SEED, numRuns: 40 });
});

test("any fields give a ScheduleError, or a schedule that fires and is stored as itself", () => {
  const odd = fc.constantFrom(
    ..."0 7 1 L LW L-2 L-0 2W 5L 7L 0#5 7/2 0/2 /3 5-2 SUN-2 MON,L L,1 1,*/2 2030 ? UTC".split(" "),
  );
  const words = fc.array(fc.oneof({ weight: 3, arbitrary: fc.constantFrom("*", "*", "1", "?") }, odd), {
    minLength: 5,
    maxLength: 7,
  });
  const dialects = fc.constantFrom(undefined, "vixie", "quartz", "spring", "aws");
  let accepted = 0;
  const property = fc.property(words, dialects, (words, dialect) => {
    let schedule: Schedule;
    try {
      schedule = parseSchedule({ cron: { expression: words.join(" "), dialect } });
    } catch (error) {
      expect(error).toBeInstanceOf(ScheduleError);
      return;
    }
    accepted++;
    const stored = parseSchedule(schedule.json);
    expect(stored.json).toEqual(schedule.json);
    expect(stored.nextAfter(0)).toBeGreaterThan(0);
    expect(stored.between(0, 400 * DAY_MS)).toEqual(schedule.between(0, 400 * DAY_MS));
    expect(summarize(stored)).not.toMatch(/undefined|NaN/);
  });
  fc.assert(property, { seed: SEED, numRuns: 8000 });
  expect(accepted).toBeGreaterThan(100);
});
