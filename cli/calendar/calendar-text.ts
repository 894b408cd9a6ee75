import { WEEKDAY_NAMES } from "../../core/schedule/wall-rule.js";
import { type Calendar, Roll } from "../../gen/tocsin/v1/schedule_pb.js";

const MAX_LISTED_DATES = 4;

export function weekdaysText(days: readonly number[]): string {
  return days.map((day) => WEEKDAY_NAMES[day]?.slice(0, 3).toLowerCase()).join(", ");
}

/** `dates` are in order. */
function datesText(dates: readonly string[]): string {
  if (dates.length <= MAX_LISTED_DATES) return dates.join(", ");
  return `${dates.length} dates from ${dates[0]} to ${dates.at(-1)}`;
}

/** Named as in a jobs file. What is not set is empty. */
export function calendarFields(calendar: Calendar | undefined): Record<string, string> {
  if (!calendar) return {};
  const { closedDates, closedDaysOfWeek, roll } = calendar;
  return {
    closedDates: datesText(closedDates),
    closedDaysOfWeek: weekdaysText(closedDaysOfWeek),
    roll: roll > Roll.SKIP ? (Roll[roll] ?? String(roll)).toLowerCase() : "",
  };
}

/** Empty if the dates are the same. Two long lists can differ though their brief texts do not. */
export function closedDatesChange(before: Calendar | undefined, after: Calendar | undefined): string {
  const [was, now] = [new Set(before?.closedDates), new Set(after?.closedDates)];
  const added = datesText([...now].filter((date) => !was.has(date)));
  const removed = datesText([...was].filter((date) => !now.has(date)));
  return [added && `adds ${added}`, removed && `removes ${removed}`].filter(Boolean).join("; ");
}
