// What the kinds of target share: what they tell of a fire, when they stop, and how they refuse an option.

import { toJsonString } from "@bufbuild/protobuf";
import { type Timestamp, timestampDate, ValueSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { spanMs } from "../client/arguments.js";
import { after } from "../client/transport/timing.js";
import { formatDuration } from "../core/schedule/duration.js";
import { type Fire, FireCause, JobMode } from "../gen/tocsin/v1/fire_pb.js";

/** By names in snake case, from which those of headers and variables are made. */
export function factsOf(fire: Fire): Record<string, string> {
  const facts: Record<string, string> = {
    id: fire.id,
    topic: fire.topic,
    attempt: String(fire.attempt),
    scheduled_at: timestampDate(fire.scheduledAt as Timestamp).toISOString(),
  };
  const { timer } = fire;
  if (timer.case === "job") {
    facts.job_id = timer.value.id;
    facts.cause = (FireCause[timer.value.cause] ?? "unspecified").toLowerCase();
    facts.mode = timer.value.mode === JobMode.LIVE ? "live" : "test";
    facts.missed_count = String(timer.value.missedCount);
  } else if (timer.case === "deadline") {
    facts.source = timer.value.source;
    facts.run_id = timer.value.runId;
    facts.claim_id = timer.value.claimId;
  }
  return facts;
}

export function payloadJsonOf({ timer }: Fire): string | undefined {
  const payload = timer.value?.payload;
  return payload && toJsonString(ValueSchema, payload);
}

export function isDryRun({ timer }: Fire): boolean {
  return timer.case === "job" && timer.value.dryRun;
}

/**
 * Calls `stop` with the reason when the signal aborts or the target's timeout passes. A job's timeout, which comes by
 * the signal, takes the place of the target's. Returns how to cancel both.
 */
export function onStop(
  { timer }: Fire,
  signal: AbortSignal,
  timeoutMs: number | undefined,
  stop: (why: string) => void,
): () => void {
  const onAbort = (): void => stop(ConnectError.from(signal.reason).rawMessage);
  signal.addEventListener("abort", onAbort);
  const cancelTimeout =
    timeoutMs === undefined || (timer.case === "job" && timer.value.timeout)
      ? undefined
      : after(timeoutMs, () => stop(`the target's timeout of ${formatDuration(timeoutMs)} passed`));
  return () => {
    signal.removeEventListener("abort", onAbort);
    cancelTimeout?.();
  };
}

/** It does not quote the value, which may be a secret. */
export function badOption(field: string, problem: string): ConnectError {
  return new ConnectError(`${field}: ${problem}`, Code.InvalidArgument);
}

export function timeoutMsOf(timeout: string | number): number {
  const timeoutMs = spanMs(timeout, "timeout");
  if (timeoutMs === 0) throw badOption("timeout", "is zero; give a span such as 30s");
  return timeoutMs;
}

/** The entries of an option that maps names to text. */
export function textEntries(table: unknown, field: string): [string, string][] {
  if (table === undefined) return [];
  if (typeof table !== "object" || table === null || Symbol.iterator in table) {
    throw badOption(field, "is not a plain object; give names with their values");
  }
  const entries = Object.entries(table);
  for (const [name, value] of entries) {
    if (typeof value !== "string") throw badOption(`${field}.${name}`, "is not text; give a string");
  }
  return entries;
}
