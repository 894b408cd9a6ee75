import { spawnSync } from "node:child_process";
import { create, fromJson, type JsonValue } from "@bufbuild/protobuf";
import { timestampFromMs, ValueSchema } from "@bufbuild/protobuf/wkt";
import type { FireHandler } from "../../client/index.js";
import { FireSchema } from "../../gen/tocsin/v1/fire_pb.js";

export const KEY = "0123456789abcdef0123456789abcdef";
export const ODD_ID = "é 100%\r\nX-Evil: $(id)\0😀";

/** Gives the handler a job's fire. Resolves to what it returns or throws. */
export async function run(handler: FireHandler, job: { payload?: JsonValue } = {}, stop = new AbortController()) {
  const payload = job.payload === undefined ? undefined : fromJson(ValueSchema, job.payload);
  const fire = create(FireSchema, {
    id: "f1",
    attempt: 1,
    idempotencyKey: KEY,
    scheduledAt: timestampFromMs(0),
    timer: { case: "job", value: { id: "job", ...job, payload } },
  });
  try {
    return await handler(fire, { signal: stop.signal });
  } catch (error) {
    return error;
  }
}

/** A zombie does not count. */
export function isRunning(pid: string): boolean {
  return /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", pid.trim()], { encoding: "utf8" }).stdout);
}
