export type { SchedulerOptions } from "./embed/options.js";
export { createScheduler, type Scheduler } from "./embed/scheduler.js";
export type { Clock } from "./engine/clock.js";
export { TocsinError } from "./engine/errors.js";
export type { AuditRecord } from "./engine/jobs/audit.js";
export { ManualClock } from "./engine/manual-clock.js";
export { connectOptions } from "./rpc/connect-options.js";
