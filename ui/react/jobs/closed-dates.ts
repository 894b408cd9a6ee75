import { ScheduleError, show } from "../../../core/schedule/schedule-error.js";
import { formatCount } from "../format.js";

const DATE = /(?<!\d)\d{4}-\d\d-\d\d(?!\d)/g;
const SEPARATORS = /^[\s,;"'[\]]*$/;
/** Words that would make the date one end of a span. */
const SPAN = /\b(to|until|through|thru)\b|\.\./i;
const MAX_LISTED = 4;

/** The dates in typed or pasted text. A line is a list of dates, or one date with its name; `#` starts a comment. */
export function readClosedDates(text: string): string[] {
  return text.split("\n").flatMap((written, index) => {
    const line = written.replace(/#.*/, "");
    const dates = line.match(DATE) ?? [];
    const rest = line.replace(DATE, "");
    if (SEPARATORS.test(rest) || (dates.length === 1 && !/\d/.test(rest) && !SPAN.test(rest))) return dates;
    throw new ScheduleError(
      "closedDates",
      `line ${index + 1}, ${show(line.trim())}, is not clear; write each day like 2030-12-25, and put # before other text`,
    );
  });
}

/** A few dates are listed, and more are counted. */
export function datesInBrief(dates: readonly string[]): string {
  if (dates.length <= MAX_LISTED) return dates.join(", ");
  return `${formatCount(dates.length)} dates from ${dates[0]} to ${dates.at(-1)}`;
}

/** For the table of a conflict: a long list is told by how it differs from the one that was opened. */
export function datesAgainst(openedText: string, text: string): string {
  const datesIn = (written: string) => new Set(written.replace(/#.*/g, "").match(DATE)?.sort());
  const [opened, dates] = [datesIn(openedText), datesIn(text)];
  const added = [...dates].filter((date) => !opened.has(date));
  const removed = [...opened].filter((date) => !dates.has(date));
  if (dates.size === 0) return text;
  if (dates.size <= MAX_LISTED || added.length + removed.length === 0) return datesInBrief([...dates]);
  return [added.length > 0 && `Adds ${datesInBrief(added)}`, removed.length > 0 && `Removes ${datesInBrief(removed)}`]
    .filter(Boolean)
    .join(". ");
}
