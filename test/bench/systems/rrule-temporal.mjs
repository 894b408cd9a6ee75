import { RRuleTemporal } from "rrule-temporal";

export function open() {
  return {
    ruleFirer(rruleString) {
      const rule = new RRuleTemporal({ rruleString });
      return (after) => new Date(rule.next(after).epochMilliseconds);
    },
  };
}
