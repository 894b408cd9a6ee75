export { TocsinError } from "../core/errors.js";
export type { Clock } from "../server/engine/clock.js";
export type { AuditRecord } from "../server/engine/jobs/audit.js";
export { ManualClock } from "../server/engine/manual-clock.js";
export { connectOptions } from "../server/rpc/connect-options.js";
export type { SchedulerOptions } from "./embed/options.js";
export { createScheduler, type Scheduler } from "./embed/scheduler.js";
