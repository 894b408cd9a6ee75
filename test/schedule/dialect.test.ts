import { expect, test } from "vitest";
import { scheduleOf, toScheduleMessage } from "../../core/messages.js";
import { parseSchedule, summarize } from "../../core/schedule/index.js";

const DAY_MS = 86_400_000;
const vixie = (expression: string) => parseSchedule({ cron: { expression, dialect: "vixie" } });

const DATES: Record<string, (date: number) => boolean> = {
  "*": () => true,
  "*/2": (date) => date % 2 === 1,
  "*/30,4": (date) => [1, 4, 31].includes(date),
  "4,*/30": (date) => [1, 4, 31].includes(date),
  "1-31": () => true,
  "1-7": (date) => date <= 7,
};
const WEEKDAYS: Record<string, (weekday: number) => boolean> = {
  "*": () => true,
  "*/2": (weekday) => weekday % 2 === 0,
  "*/7": (weekday) => weekday === 0,
  "0-7": () => true,
  MON: (weekday) => weekday === 1,
};

test("under vixie, a day field that starts with a star makes both day fields required", () => {
  const startMs = Date.parse("2030-01-01T00:00:00Z");
  const days = Array.from({ length: 800 }, (_, index) => new Date(startMs + index * DAY_MS));
  for (const [dates, isDate] of Object.entries(DATES)) {
    for (const [weekdays, isWeekday] of Object.entries(WEEKDAYS)) {
      const needed = dates.startsWith("*") || weekdays.startsWith("*") ? 2 : 1;
      const expected = days.filter(
        (day) => Number(isDate(day.getUTCDate())) + Number(isWeekday(day.getUTCDay())) >= needed,
      );
      // Through its message, as a server gets it.
      const schedule = scheduleOf(toScheduleMessage(vixie(`0 0 ${dates} * ${weekdays}`).json), "schedule");
      const fires = expected.map((_, index) => schedule.nextAfter(Number(expected[index - 1] ?? startMs - 1)));
      expect(fires, `${dates} ${weekdays}`).toEqual(expected.map(Number));
      expect(schedule.between(startMs - 1, Number(days.at(-1))).count).toBe(expected.length);
    }
  }
});

test("a day that is decades away is found, and one that never comes is refused", () => {
  expect(vixie("0 0 29 2 */7").nextAfter(Date.parse("2033-01-01"))).toBe(Date.parse("2060-02-29"));
  expect(() => vixie("0 0 30 2 */2")).toThrow("never matches");
});

test("the summary says that both days must match", () => {
  expect(summarize(vixie("0 0 1-7 * */7"))).toBe(
    "At 00:00, on days 1 through 7 of the month, but only on Sunday (UTC)",
  );
});

test("the canonical form names a dialect only where there is one", () => {
  const plain = '{"timezone":"UTC","cron":{"expression":"@daily","dayRule":"DAY_RULE_LITERAL_STAR"}}';
  for (const dialect of [undefined, "CRON_DIALECT_UNSPECIFIED"]) {
    expect(JSON.stringify(parseSchedule({ cron: { expression: "@daily", dialect } }).json)).toBe(plain);
  }
  expect(vixie("@daily").json.cron?.dialect).toBe("CRON_DIALECT_VIXIE");
});

test("an unknown dialect is refused, and so is a day rule beside one", () => {
  const cron = { expression: "@daily", dialect: "vixie" };
  expect(() => parseSchedule({ cron: { ...cron, dialect: "unix" } })).toThrow('cron.dialect: "unix" is not a dialect');
  expect(() => parseSchedule({ cron: { ...cron, dayRule: "full-range" } })).toThrow("does not go with a dialect");
});
