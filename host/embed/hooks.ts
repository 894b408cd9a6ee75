import { callHook } from "../../core/call-hook.js";
import type { Logger } from "../../core/logger.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { isDryRun, isUnfinished } from "../../server/engine/records.js";
import type { Changes } from "../../server/engine/store.js";
import { toFire } from "../../server/rpc/messages/fire.js";
import type { SchedulerOptions } from "./options.js";

export const consoleLogger: Logger = {
  info() {},
  warn: (fields, message) => console.warn(`tocsin: ${message}`, fields),
  error: (fields, message) => console.error(`tocsin: ${message}`, fields),
};

/** The host's `onError`, made safe to call. */
export function errorHookOf({ onError }: SchedulerOptions): (error: unknown, fire?: Fire) => void {
  const print = (error: unknown): void => console.error("tocsin:", error);
  return (error, fire) => callHook(() => (onError ? onError(error, fire) : print(error)), undefined, print);
}

export function tellHost(
  { fires }: Changes,
  { onCoalesced, onFinished }: SchedulerOptions,
  onError: (error: unknown) => void,
): void {
  if (!onCoalesced && !onFinished) return;
  for (const { before, after } of fires) {
    if (!after || isUnfinished(after) || before?.state === after.state || isDryRun(after)) continue;
    const fire = toFire(after);
    if (after.skipReason === "rate-limited") callHook(onCoalesced, fire, onError);
    callHook(onFinished, fire, onError);
  }
}
