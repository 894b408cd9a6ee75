import { T } from "./server.js";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const hourly = (more = {}) => ({ id: "report", schedule: { every: { interval: "3600s" } }, ...more });
export const put = async (server, job, more = {}) => (await server.call("PutJob", { job, ...more })).job;
export const hoursOf = (instant) => (Date.parse(instant) - T) / HOUR;
/** Each fire as [hours after T, missed count]. */
export const brief = (fires) => fires.map((fire) => [hoursOf(fire.scheduledAt), Number(fire.job.missedCount)]);
