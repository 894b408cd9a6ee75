import { CronDate, CronExpressionParser } from "cron-parser";

export function open() {
  return {
    library: "cron-parser",
    nextFirer(expression, tz) {
      const cron = CronExpressionParser.parse(expression, { tz });
      return (after) => {
        cron.reset(new CronDate(after, tz));
        return cron.next().toDate();
      };
    },
  };
}
