import { readFileSync } from "node:fs";
import fc from "fast-check";
import moment from "moment-timezone";
import { expect, test } from "vitest";
import { calendarWarning } from "../../core/job/calendar-warning.js";
import { packSchedule, storedSchedule, unpackSchedule } from "../../core/job/definition.js";
import { calendarNotes, nextFires as nextJobFires } from "../../core/job/preview.js";
import { missedCount, nextFires, parseSchedule, type Schedule, summarize } from "../../core/schedule/index.js";

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
const WEEKEND = ["sat", "sun"];

const dateOf = (ms) => new Date(ms).toISOString().slice(0, 10);
const datesFrom = (first, length, step = 1) =>
  Array.from({ length }, (_, index) => dateOf(Date.parse(first) + index * step * DAY_MS));
const fires = (schedule, after, count) =>
  nextFires(schedule, after, count).map((date) => date.toISOString().slice(0, 16));
const nine = { daily: { times: ["09:00"] } };

test("the vectors with a calendar come out right", () => {
  const vectors = readFileSync(new URL("../vectors/schedule-forms.jsonl", import.meta.url), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))
    .filter(({ schedule }) => schedule.calendar);
  expect(vectors).toHaveLength(60);
  for (const { id, schedule, after, next } of vectors) {
    expect(nextFires(schedule, after, next.length), id).toEqual(next.map((time) => new Date(time)));
    expect(missedCount(schedule, { lastRunAt: after, now: next.at(-1) }), id).toBe(next.length);
  }
});

test("a rolled time meets the daylight-saving rule where it lands", () => {
  const saturdays = (time) => ({
    timezone: "America/New_York",
    weekly: { daysOfWeek: ["sat"], times: [time] },
    calendar: { closedDaysOfWeek: ["sat"], roll: "next" },
  });
  expect(fires(saturdays("02:30"), "2030-03-08T00:00Z", 2)).toEqual(["2030-03-10T07:00", "2030-03-17T06:30"]);
  expect(fires(saturdays("01:30"), "2030-11-01T00:00Z", 2)).toEqual(["2030-11-03T05:30", "2030-11-10T06:30"]);
  const { json } = parseSchedule(saturdays("02:30"));
  expect(calendarNotes(json, 0, [Date.parse("2030-03-10T07:00Z")])).toEqual(["Rolled from Sat 2030-03-09"]);
});

test("a job's interval with no anchor keeps its phase through closed days", () => {
  const { json } = parseSchedule({ every: { interval: "7h" }, calendar: { closedDaysOfWeek: WEEKEND } });
  const nowMs = Date.parse("2030-01-04T12:00Z");
  const { instants } = nextJobFires({ schedule: json }, undefined, nowMs, 3);
  expect(instants).toEqual(["2030-01-04T19:00Z", "2030-01-07T03:00Z", "2030-01-07T10:00Z"].map(Date.parse));
  expect(calendarNotes(json, nowMs, instants)).toEqual([
    undefined,
    "Skips Sat 2030-01-05 and Sun 2030-01-06",
    undefined,
  ]);
});

test("a note tells a rolled fire from one that others have joined", () => {
  const { json } = parseSchedule({ ...nine, calendar: { closedDates: datesFrom("2030-12-24", 4), roll: "previous" } });
  expect(calendarNotes(json, 0, ["2030-12-23T09:00Z", "2030-12-28T09:00Z"].map(Date.parse))).toEqual([
    "Also stands for 4 closed days, Tue 2030-12-24 to Fri 2030-12-27",
    undefined,
  ]);
});

test("a century of milliseconds is counted exactly", () => {
  const schedule = { every: { interval: 1 }, calendar: { closedDaysOfWeek: WEEKEND } };
  const lastRunAt = Date.parse("2030-01-07T00:00Z") - 1;
  expect(missedCount(schedule, { lastRunAt, now: lastRunAt + 5200 * 7 * DAY_MS })).toBe(5200 * 5 * DAY_MS);
});

const saturday = "2030-01-05T12:00Z";
test.each([
  [nine, { closedDaysOfWeek: [1, 2, 3, 4, 5, 6, 7] }, "calendar.closedDaysOfWeek: has all seven days"],
  [{ cron: { expression: "0 9 * * SAT" } }, { closedDaysOfWeek: WEEKEND }, "calendar: closes every day"],
  [{ every: { interval: "2w", anchor: saturday } }, { closedDaysOfWeek: WEEKEND }, "calendar: closes every day"],
  [{ every: { interval: "2w" } }, { closedDaysOfWeek: WEEKEND }, "every.anchor: is missing"],
  [{ every: { interval: "1d" } }, { closedDaysOfWeek: WEEKEND, roll: "next" }, "every.anchor: is missing"],
  [{ every: { interval: "1h" } }, { closedDaysOfWeek: WEEKEND, roll: "next" }, "shorter than a day"],
  [
    { rrule: { text: "DTSTART:20300105T090000\nRRULE:FREQ=WEEKLY" } },
    { closedDaysOfWeek: WEEKEND },
    "closes every day",
  ],
  [
    { rrule: { text: "DTSTART:20300105T090000\nRRULE:FREQ=MINUTELY;INTERVAL=7" } },
    { closedDaysOfWeek: WEEKEND, roll: "next" },
    "more than 24 times a day",
  ],
  [{ at: { time: saturday } }, { closedDaysOfWeek: WEEKEND }, "calendar: does not go with at"],
  [nine, { closedDates: ["2030-12-25", "2030-02-30"] }, 'calendar.closedDates[1]: "2030-02-30" does not exist'],
  [nine, { closedDates: ["01/02/2030"] }, "is not a date"],
  [nine, { closedDates: datesFrom("2030-01-01", 5001, 2) }, "has 5001 dates, and the limit is 5000"],
  [nine, { closedDates: datesFrom("2030-01-01", 367), roll: "next" }, "367 closed days from 2030-01-01"],
  [nine, { closedDaysOfWeek: WEEKEND, roll: "nearest" }, 'calendar.roll: "nearest" is not a roll'],
])("refusal %#", (kind, calendar, message) => {
  expect(() => parseSchedule({ ...kind, calendar })).toThrow(message);
});

test("the canonical form is sorted, and leaves out a calendar that closes nothing", () => {
  const calendar = { closed_dates: ["2030-12-25", "1969-12-25", "2030-12-25"], closedDaysOfWeek: [7, "sat"] };
  expect(parseSchedule({ ...nine, calendar }).json.calendar).toEqual({
    closedDates: ["1969-12-25", "2030-12-25"],
    closedDaysOfWeek: [0, 6],
    roll: "ROLL_SKIP",
  });
  expect(parseSchedule({ ...nine, calendar: { roll: "next" } }).json).toStrictEqual(parseSchedule(nine).json);
});

test("a stored calendar is small, is shared between jobs, and is refused if damaged", () => {
  const { json } = parseSchedule({ ...nine, calendar: { closedDates: datesFrom("2030-01-01", 5000, 3) } });
  const text = JSON.stringify(packSchedule(json));
  expect(text.length).toBeLessThan(11_000);
  const [first, second] = [unpackSchedule(JSON.parse(text)), unpackSchedule(JSON.parse(text))];
  expect(JSON.stringify(first)).toBe(JSON.stringify(json));
  expect(first.calendar).toBe(second.calendar);
  expect(storedSchedule(first)).toBe(storedSchedule(second));
  const unpacked = (calendar) => unpackSchedule({ ...json, calendar }).calendar;
  expect(unpacked("ROLL_NEXT 06 -7,8")).toEqual({
    closedDates: ["1969-12-25", "1970-01-02"],
    closedDaysOfWeek: [0, 6],
    roll: "ROLL_NEXT",
  });
  expect(() => unpacked("ROLL_NEXT 06 7,0")).toThrow("is damaged");
});

test("a summary names what is closed", () => {
  const closedDates = ["2030-12-25", "2030-12-26"];
  expect(summarize({ ...nine, calendar: { closedDates, closedDaysOfWeek: WEEKEND, roll: "previous" } })).toBe(
    "At 09:00, every day (UTC); rolls from Saturdays, Sundays and 2 closed dates to the previous open day",
  );
  expect(
    summarize({ timezone: "Asia/Tokyo", every: { interval: "5m" }, calendar: { closedDates: ["2030-12-25"] } }),
  ).toBe("Every 5 minutes; skips 2030-12-25 (Asia/Tokyo)");
});

test.each([
  ["2030-12-25", undefined, undefined, true],
  ["2030-12-25", "2031-01-01T08:59Z", undefined, false],
  ["2030-12-25", "2031-01-01T09:00Z", undefined, true],
  ["2030-12-25", undefined, 365, false],
  ["2030-12-25", undefined, 366, true],
  ["2030-04-19", "2030-04-19T23:00Z", undefined, false],
  ["2030-04-19", "2030-04-21T00:00Z", undefined, true],
])("a list that ends on %s, with the end %s and %s runs left, warns: %s", (date, end, runsLeft, warns) => {
  const schedule = { ...nine, calendar: { closedDates: ["2029-12-25", date] } };
  const warning = calendarWarning(schedule, end && Date.parse(end), Date.parse("2029-12-31T00:00Z"), runsLeft);
  expect(warning).toEqual(warns ? expect.stringContaining(`last closed date is ${date}`) : undefined);
});

const CHANGES = [
  ["America/New_York", "2025-03-09"],
  ["America/New_York", "2025-11-02"],
  ["America/Santiago", "2025-04-06"],
  ["America/Santiago", "2025-09-07"],
  ["America/St_Johns", "2010-11-07"],
  ["America/Nuuk", "2025-03-30"],
  ["Australia/Lord_Howe", "2025-10-05"],
  ["Pacific/Apia", "2011-12-30"],
];
const STEP_MS = 30 * MINUTE_MS;
const integer = (min, max) => fc.integer({ min, max });
const hours = fc.constantFrom(0, 1, 2, 3, 9, 23);

/** Each kind gives a schedule, and says either which readings it matches or which instants. */
const kinds = fc.oneof(
  fc.tuple(fc.uniqueArray(integer(0, 6), { minLength: 1 }), hours, fc.boolean()).map(([days, hour, isWild]) => () => ({
    input: { cron: { expression: `${isWild ? "*/30" : "0,30"} ${hour} * * ${days.join()}` } },
    isWild,
    matches: (ms) => new Date(ms).getUTCHours() === hour && days.includes(new Date(ms).getUTCDay()),
  })),
  // Its times differ from day to day.
  fc.tuple(integer(2, 40), integer(0, 500)).map(([step, lag]) => (startMs) => {
    const firstMs = startMs + lag * STEP_MS;
    const start = new Date(firstMs).toISOString().replace(/[-:]|\.000Z/g, "");
    return {
      input: { rrule: { text: `DTSTART:${start}\nRRULE:FREQ=HOURLY;INTERVAL=${step}` } },
      matches: (ms) => ms >= firstMs && (ms - firstMs) % (step * 2 * STEP_MS) === 0,
    };
  }),
  fc.tuple(fc.oneof(integer(1, 48), integer(48, 150)), integer(0, 500)).map(([steps, lag]) => (startMs) => {
    const [interval, anchor] = [steps * STEP_MS, startMs + lag * STEP_MS];
    return { input: { every: { interval, anchor } }, occurs: (ms) => ms >= anchor && (ms - anchor) % interval === 0 };
  }),
);

/** Walks through real half hours, with none of the library's arithmetic. */
function bruteForce(kind, { closedDates, closedDaysOfWeek, roll }, timezone, startMs, endMs) {
  const isClosed = (ms) => closedDates.includes(dateOf(ms)) || closedDaysOfWeek.includes(new Date(ms).getUTCDay());
  const land = (ms) => {
    if (!isClosed(ms)) return ms;
    return roll === "skip" ? undefined : land(ms + (roll === "next" ? DAY_MS : -DAY_MS));
  };
  const zone = moment.tz.zone(timezone);
  const clock = [];
  for (let ms = startMs; ms < endMs; ms += STEP_MS) clock.push([ms, ms - zone.utcOffset(ms) * MINUTE_MS]);
  const found = new Set();
  // The first instant at which the clock has reached a reading. St John's changed a minute past the half hour.
  const reaching = (wantedMs) => clock.find(([, readingMs]) => readingMs >= wantedMs)?.[0];
  if (kind.occurs) {
    for (const [ms, readingMs] of clock)
      if (kind.occurs(ms)) found.add(isClosed(readingMs) ? reaching(land(readingMs)) : ms);
  } else {
    const landed = new Set();
    for (let ms = startMs; ms < endMs; ms += STEP_MS) if (kind.matches(ms)) landed.add(land(ms));
    if (kind.isWild) for (const [ms, readingMs] of clock) found.add(landed.has(readingMs) ? ms : undefined);
    else for (const readingMs of landed) found.add(reaching(readingMs));
  }
  return [...found].filter((ms) => ms !== undefined).sort((a, b) => a - b);
}

test("fires and counts agree with a brute-force reading across clock changes", () => {
  let compared = 0;
  const property = fc.property(
    fc.constantFrom(...CHANGES),
    kinds,
    fc.uniqueArray(integer(0, 6), { maxLength: 3 }),
    fc.array(integer(-3, 3), { maxLength: 4 }),
    fc.constantFrom("skip", "next", "previous"),
    fc.tuple(integer(-7 * 48, 48), integer(0, 7 * 48), integer(-1, 1)),
    ([timezone, date], makeKind, closedDaysOfWeek, offsets, roll, [from, length, nudgeMs]) => {
      const changeMs = Date.parse(date);
      const startMs = changeMs - 20 * DAY_MS;
      const kind = makeKind(startMs);
      const calendar = { closedDates: offsets.map((days) => dateOf(changeMs + days * DAY_MS)), closedDaysOfWeek, roll };
      let schedule: Schedule;
      try {
        schedule = parseSchedule({ timezone, ...kind.input, calendar });
      } catch (error) {
        expect(error.message).toMatch(/closes every day|shorter than a day/);
        return;
      }
      const afterMs = changeMs + from * STEP_MS + nudgeMs;
      const throughMs = afterMs + length * STEP_MS;
      const expected = bruteForce(kind, calendar, timezone, startMs, changeMs + 20 * DAY_MS).filter(
        (ms) => ms > afterMs && ms <= throughMs,
      );
      const found = [];
      for (let ms = schedule.nextAfter(afterMs); ms <= throughMs; ms = schedule.nextAfter(ms)) found.push(ms);
      expect(found).toEqual(expected);
      expect(schedule.between(afterMs, throughMs)).toEqual({ count: expected.length, lastMs: expected.at(-1) });
      compared += expected.length;
    },
  );
  fc.assert(property, { seed: 7446, numRuns: 500 });
  expect(compared).toBeGreaterThan(1000);
});
