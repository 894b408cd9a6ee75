import { Cron } from "croner";

export function open() {
  return {
    library: "croner",
    nextFirer(expression, timezone) {
      const cron = new Cron(expression, { timezone });
      return (after) => cron.nextRun(after);
    },
    // It has no way to count but to visit each fire.
    count(expression, timezone, after, through) {
      const cron = new Cron(expression, { timezone });
      let count = 0;
      for (let fire = cron.nextRun(after); fire <= through; fire = cron.nextRun(fire)) count++;
      return count;
    },
  };
}
