import { Calendar, formatDay } from "../schedule/calendar.js";
import { DAY_MS, firstDayOfMonth, monthOfDay, yearOfDay } from "../schedule/gregorian.js";
import { parseSchedule, type Schedule, type ScheduleInput } from "../schedule/index.js";
import { instantReaching } from "../schedule/zone.js";

/** Most countries' last holiday of the year is in December, Japan's is in November, and China's in October. */
const FIRST_MONTH_TO_END_A_YEAR = 10;

/**
 * A sentence for a job that fires after its calendar's dates have run out, when holidays would pass for open days. A list
 * that ends on 25 December is not missing the days up to New Year, so one that ends late in a year covers all of it.
 */
export function calendarWarning(
  input: Schedule | ScheduleInput,
  endAtMs: number | undefined,
  nowMs: number,
  runsLeft = Number.POSITIVE_INFINITY,
): string | undefined {
  const schedule = parseSchedule(input);
  const { calendar, timezone } = schedule.json;
  const lastDay = calendar && Calendar.read(calendar).lastDay;
  if (lastDay === undefined) return undefined;
  const year = yearOfDay(lastDay);
  const unknownDay = monthOfDay(lastDay, year) < FIRST_MONTH_TO_END_A_YEAR ? lastDay + 1 : firstDayOfMonth(year + 1, 1);
  const coveredMs = instantReaching(unknownDay * DAY_MS, timezone) - 1;
  const fireMs = schedule.nextAfter(Math.max(coveredMs, nowMs));
  if (fireMs === undefined || fireMs > (endAtMs ?? fireMs)) return undefined;
  if (runsLeft < Number.POSITIVE_INFINITY && schedule.between(nowMs, coveredMs).count >= runsLeft) return undefined;
  const fact = `The calendar's last closed date is ${formatDay(lastDay)}`;
  return `${fact}, and the job fires after that as if there were no more holidays. Add later dates, or give the job an end.`;
}
