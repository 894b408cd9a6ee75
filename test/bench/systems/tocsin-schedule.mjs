import { missedCount, nextFire, parseSchedule } from "../../../dist/core/schedule/index.js";

export function open() {
  return {
    nextFirer(expression, timezone) {
      const schedule = parseSchedule({ cron: { expression }, timezone });
      return (after) => nextFire(schedule, after);
    },
    ruleFirer(text) {
      const schedule = parseSchedule({ rrule: { text } });
      return (after) => nextFire(schedule, after);
    },
    count: (expression, timezone, lastRunAt, now) =>
      missedCount({ cron: { expression }, timezone }, { lastRunAt, now }),
  };
}
