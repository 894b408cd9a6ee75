import { toJsonString } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { pactResultOf } from "../core/pact/read-result.js";
import { excerptOf, targetResultOf } from "../core/target-result.js";
import {
  type Deadline,
  type Fire,
  FireCause,
  FireState,
  type JobFire,
  JobMode,
  SkipReason,
} from "../gen/tocsin/v1/fire_pb.js";
import { formatTimestamp } from "./messages.js";
import { pactNoteOf, pactRowsOf } from "./pact-text.js";
import { print, printTable } from "./terminal.js";

const NOTE_CHARACTERS = 80;

export const STATES = {
  waiting: FireState.WAITING,
  delivered: FireState.DELIVERED,
  done: FireState.DONE,
  failed: FireState.FAILED,
  skipped: FireState.SKIPPED,
};

/** A value added by a newer server has no name here, and shows as its number. */
export function nameOf(names: Record<number, string>, value: number): string {
  return names[value]?.toLowerCase().replaceAll("_", " ") ?? String(value);
}

export function stateOf(fire: Fire): string {
  return nameOf(FireState, fire.state);
}

function skipReasonOf(fire: Fire): string {
  return fire.skipReason === SkipReason.UNSPECIFIED ? "" : nameOf(SkipReason, fire.skipReason);
}

export function jobFireOf({ timer }: Fire): JobFire | undefined {
  return timer.case === "job" ? timer.value : undefined;
}

export function jsonText(value: Value | undefined): string {
  return value ? toJsonString(ValueSchema, value) : "";
}

/** A job's id, and whatever sets this fire apart from a live one on schedule. */
function jobSubjectOf({ id, cause, mode, missedCount }: JobFire): string {
  const marks = [
    cause !== FireCause.SCHEDULE && nameOf(FireCause, cause),
    mode === JobMode.TEST && "test",
    missedCount > 0n && `${missedCount} missed`,
  ].filter(Boolean);
  return marks.length > 0 ? `job ${id} (${marks.join(", ")})` : `job ${id}`;
}

/** What came due. */
export function subjectOf({ timer }: Fire): string {
  if (timer.case === "job") return jobSubjectOf(timer.value);
  return timer.case === "deadline" ? `${timer.value.source} ${timer.value.claimId}` : "";
}

/** How a target's command or call ended, and a line of what it said. */
function targetNoteOf(fire: Fire): string {
  const result = targetResultOf(fire);
  if (!result) return "";
  // The error comes first, since it may name a cause that the status does not, such as a timeout.
  const outcome = (fire.state !== FireState.DONE && fire.error) || result.status;
  const excerpt = excerptOf(result);
  return [outcome, outcome.includes(excerpt) ? "" : excerpt].filter(Boolean).join(": ");
}

/** A job's result, or why the fire was skipped or last failed, short enough for a row. */
export function noteOf(fire: Fire): string {
  const pact = pactResultOf(fire);
  // A fire keeps its last attempt's result while it is tried again, and when it is then skipped.
  if (pact && fire.state !== FireState.SKIPPED) return pactNoteOf(pact, shortened);
  const isDoneJob = fire.timer.case === "job" && fire.state === FireState.DONE;
  return shortened(skipReasonOf(fire) || targetNoteOf(fire) || (isDoneJob ? jsonText(fire.result) : fire.error));
}

function shortened(note: string): string {
  return note.length > NOTE_CHARACTERS ? `${note.slice(0, NOTE_CHARACTERS)}…` : note;
}

export function printDeadlines(deadlines: readonly Deadline[]): void {
  const rows = deadlines.map(({ fireAt, topic, source, claimId }) => [formatTimestamp(fireAt), topic, source, claimId]);
  printWithPayloads(
    ["DUE", "TOPIC", "SOURCE", "CLAIM"],
    rows,
    deadlines.map(({ payload }) => payload),
  );
}

/** Adds a column for the rows' payloads, if any has one. */
function printWithPayloads(heading: string[], rows: string[][], payloads: readonly (Value | undefined)[]): void {
  if (!payloads.some(Boolean)) printTable([heading, ...rows]);
  else printTable([[...heading, "PAYLOAD"], ...rows.map((row, at) => [...row, shortened(jsonText(payloads[at]))])]);
}

export function printFires(fires: readonly Fire[]): void {
  printWithPayloads(
    ["ID", "DUE", "STATE", "ATTEMPT", "TOPIC", "FOR", "NOTE"],
    fires.map((fire) => [
      fire.id,
      formatTimestamp(fire.scheduledAt),
      stateOf(fire),
      String(fire.attempt),
      fire.topic,
      subjectOf(fire),
      noteOf(fire),
    ]),
    // A job's payload is the same in each fire, and is shown with the job.
    fires.map(({ timer }) => (timer.case === "deadline" ? timer.value.payload : undefined)),
  );
}

function printFailedAttempts({ failedAttempts }: Fire): void {
  if (failedAttempts.length === 0) return;
  print("failed attempts:");
  printTable(failedAttempts.map(({ attempt, endedAt, error }) => [`  ${attempt}`, formatTimestamp(endedAt), error]));
}

/** Every field that is set, one to a line. */
export function printFire(fire: Fire): void {
  const deadline = fire.timer.case === "deadline" ? fire.timer.value : undefined;
  const job = jobFireOf(fire);
  const result = targetResultOf(fire);
  const pact = pactResultOf(fire);
  const resultText = result
    ? [result.status, JSON.stringify(result.rest)].filter(Boolean).join(" ")
    : jsonText(fire.result);
  const fields = [
    ["id", fire.id],
    ["idempotency key", fire.idempotencyKey],
    ["state", stateOf(fire)],
    ["attempt", String(fire.attempt)],
    ["topic", fire.topic],
    ["source", deadline?.source ?? ""],
    ["run", deadline?.runId ?? ""],
    ["claim", deadline?.claimId ?? ""],
    ["job", job?.id ?? ""],
    ["revision", String(job?.revision || "")],
    ["cause", job ? nameOf(FireCause, job.cause) : ""],
    ["batch", job?.batchId ?? ""],
    ["mode", job ? nameOf(JobMode, job.mode) : ""],
    ["missed", String(job?.missedCount || "")],
    ["payload", jsonText(fire.timer.value?.payload)],
    ["due", formatTimestamp(fire.scheduledAt)],
    ["fired", formatTimestamp(fire.firedAt)],
    ["retry", formatTimestamp(fire.retryAt)],
    ["finished", formatTimestamp(fire.finishedAt)],
    ["skipped", skipReasonOf(fire)],
    ["error", fire.error],
    ...(pact ? pactRowsOf(pact) : [["result", resultText]]),
  ];
  printTable(fields.filter(([, value]) => value !== ""));
  printFailedAttempts(fire);
  if (!result?.text) return;
  print(`${result.textName}:`);
  for (const line of result.text.trimEnd().split(/\r\n|[\r\n]/)) print(`  ${line.replaceAll("\t", "    ")}`);
}
