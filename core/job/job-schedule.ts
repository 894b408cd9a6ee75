import { RecentCache } from "../recent-cache.js";
import { parseSchedule, type Schedule, type ScheduleJson } from "../schedule/index.js";

const CACHED_CHARACTERS = 512 * 1024;
const cache = new RecentCache<Schedule>(CACHED_CHARACTERS, (_, text) => text.length);

/** A stored schedule, parsed; throws if it is not valid. Parsing costs far more than a next fire, hence the cache. */
export function storedSchedule(json: ScheduleJson): Schedule {
  const text = JSON.stringify(json);
  const cached = cache.get(text);
  if (cached) return cached;
  const schedule = parseSchedule(json);
  cache.set(text, schedule);
  return schedule;
}
