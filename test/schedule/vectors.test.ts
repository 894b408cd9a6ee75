import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { isOverdue, missedCount, nextFires, parseSchedule, ScheduleError } from "../../core/schedule/index.js";

const vectors = (name) =>
  readFileSync(new URL(`../vectors/${name}.jsonl`, import.meta.url), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

const scheduleOf = ({ timeZone, expression, dayRule }) => ({ timezone: timeZone, cron: { expression, dayRule } });
const nextVectors = [...vectors("cron-next"), ...vectors("cron-zones")];

test.each(nextVectors.filter((vector) => !vector.invalid))("next fires: $id", (vector) => {
  const schedule = parseSchedule(scheduleOf(vector));
  const expected = vector.next.map((time) => new Date(time));
  const lastMs = expected.at(-1).getTime();
  expect(nextFires(schedule, vector.after, expected.length)).toEqual(expected);
  expect(nextFires(schedule.json, vector.after, expected.length)).toEqual(expected);
  expect(schedule.between(Date.parse(vector.after), lastMs)).toEqual({ count: expected.length, lastMs });
});

test.each(nextVectors.filter((vector) => vector.invalid))("refused: $id", (vector) => {
  expect(() => parseSchedule(scheduleOf(vector))).toThrow(ScheduleError);
});

test.each(vectors("cron-missed"))("missed count: $id", (vector) => {
  const history = { lastRunAt: vector.lastRun, now: vector.now };
  expect(missedCount(scheduleOf(vector), history)).toBe(vector.count);
  expect(isOverdue(scheduleOf(vector), history)).toBe(vector.count > 0);
});
