export type { Instant } from "./instant.js";
export { parseSchedule } from "./parse.js";
export { isOverdue, missedCount, nextFire, nextFires } from "./queries.js";
export type { Schedule, ScheduleInput, ScheduleJson } from "./schedule.js";
export { ScheduleError } from "./schedule-error.js";
export { summarize } from "./summary.js";
export { type ScheduledRow, type TickOptions, tickOnce } from "./tick-once.js";
export { setZoneData, type ZoneData, zoneDataVersion } from "./zone-data.js";
