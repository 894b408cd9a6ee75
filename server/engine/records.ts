import type { JobDefinition } from "../../core/job/definition.js";
import type { JobPlan } from "../../core/job/occurrences.js";

// Records are immutable: a rule returns a changed copy. Every field is always present, so that all
// records of a kind share one shape in V8.

export interface ClaimKey {
  readonly source: string;
  readonly claimId: string;
}

/** What identifies a deadline. */
export interface DeadlineKey extends ClaimKey {
  readonly fireAtMs: number;
}

/** A pending deadline. A claim has at most one. */
export interface DeadlineRecord extends DeadlineKey {
  readonly kind: "deadline";
  readonly runId: string;
  readonly topic: string;
  readonly fromManifest: boolean;
  /** The directory watch that armed it, if one did. */
  readonly watchId: string | undefined;
  readonly traceparent: string | undefined;
  readonly payloadJson: string | undefined;
}

export type JobMode = NonNullable<JobDefinition["mode"]>;

/** What a job's idempotency keys, jitter and request ids follow from. rules/rename-job.ts says how it is passed on. */
export interface Lineage {
  /** The id that it began with. */
  readonly id: string;
  /** How many jobs had been renamed away from that id by then. */
  readonly generation: number;
}

export function lineageOf({ id, lineage }: Pick<JobRecord, "id" | "lineage">): Lineage {
  return lineage ?? { id, generation: 0 };
}

export interface JobRecord extends JobPlan {
  readonly kind: "job";
  readonly id: string;
  /** Tells this job from an earlier, deleted one with the same id. */
  readonly incarnation: string;
  readonly revision: number;
  readonly definition: JobDefinition;
  readonly paused: boolean;
  readonly lastRunAtMs: number | undefined;
  /** Its place in the due index. Absent while it is paused, spent or held by its overlap policy, unless a backfill has room. */
  readonly dueAtMs: number | undefined;
  readonly unfinishedFires: number;
  readonly lastFire: { readonly id: string; readonly state: FireState; readonly firedAtMs: number } | undefined;
  readonly traceparent: string | undefined;
  readonly backfills: JobBackfills | undefined;
  /** Absent unless its id has been part of a rename. */
  readonly lineage: Lineage | undefined;
  /** Absent unless it has unfinished fires that a bulk recovery retried. */
  readonly retryLine: RetryLine | undefined;
}

/** Counts of tickets. rules/retry-line.ts says how they are used. */
export interface RetryLine {
  readonly issued: number;
  readonly ended: number;
  readonly delivered: number;
}

/** What a job knows of its backfills. rules/backfill.ts says how it is used. */
export interface JobBackfills {
  /** Those that are running, in the order in which they run. One that was cancelled stays until the job's next tick. */
  readonly batchIds: readonly string[];
  /** How many of the job's unfinished fires they made. */
  readonly unfinishedFires: number;
  /** When one of their fires last ended, if the schedule has made no fire since. */
  readonly turnFromMs: number | undefined;
}

export interface Backfill {
  /** As requested. */
  readonly startAtMs: number;
  readonly endAtMs: number;
  /** The job's, when the backfill started. */
  readonly schedule: JobDefinition["schedule"];
  readonly phaseMs: number;
  /** The requested range, within the job's start and end. */
  readonly fromMs: number;
  readonly throughMs: number;
  /** While it is running: the occurrence that it makes next. */
  readonly nextMs: number;
  /** Counts of its fires, which outlast the fires themselves. */
  readonly made: number;
  readonly unfinished: number;
  readonly done: number;
  readonly failed: number;
}

/** A series of manual runs of one job, or a backfill. */
export interface BatchRecord {
  readonly kind: "batch";
  readonly id: string;
  readonly jobId: string;
  readonly jobIncarnation: string;
  readonly size: number;
  readonly intervalMs: number;
  readonly createdAtMs: number;
  readonly fireIds: readonly string[];
  readonly state: "running" | "completed" | "cancelled";
  /** Its place in the due index: its next run or, once it has ended, when it is forgotten. A running backfill has none. */
  readonly dueAtMs: number | undefined;
  readonly backfill: Backfill | undefined;
}

/** Whatever has a place in the due index. */
export type Timer = DeadlineRecord | JobRecord | BatchRecord;

export type FireState = "waiting" | "delivered" | "done" | "failed" | "skipped";
export type SkipReason =
  | "rate-limited"
  | "late"
  | "overlap"
  | "job-deleted"
  | "unanswered"
  | "paused"
  | "rescheduled"
  | "withdrawn"
  | "replaced"
  | "discarded";

export interface DeadlineOrigin {
  readonly source: string;
  readonly claimId: string;
  readonly runId: string;
  readonly fromManifest: boolean;
  readonly payloadJson: string | undefined;
}

export interface JobOrigin {
  readonly id: string;
  /** Empty for a dry run of a draft. */
  readonly incarnation: string;
  readonly revision: number;
  readonly payloadJson: string | undefined;
  readonly missedCount: number;
  /** How long after `scheduledAtMs` it was due. */
  readonly jitterMs: number;
  readonly cause: "schedule" | "manual" | "batch" | "simulation" | "backfill";
  readonly mode: JobMode;
  readonly batchId: string | undefined;
  /** The job was deleted while a subscriber held this fire, so it is never offered again. */
  readonly orphaned: boolean;
  /** What tells a manual run from others across a restore: its request id, or its batch and its place there. */
  readonly runKey: string | undefined;
  /** If its job limits lateness: it is skipped unless its first delivery comes by then. */
  readonly deliverByMs: number | undefined;
  readonly timeoutMs: number | undefined;
  readonly firstRetryDelayMs: number | undefined;
  readonly longestRetryDelayMs: number | undefined;
  readonly lineage: Lineage | undefined;
  /** If a bulk recovery retried it: its number in its job's `retryLine`. */
  readonly ticket: number | undefined;
}

export interface FireRecord {
  /** See fire-ids.ts. Ids sort in the order in which fires were made. */
  readonly id: string;
  readonly topic: string;
  readonly state: FireState;
  /** For a deadline, its `fireAtMs`. */
  readonly scheduledAtMs: number;
  readonly firedAtMs: number;
  readonly attempt: number;
  /** Absent on a target's topic, if nothing else set it, until its first delivery takes that of the target's kind. */
  readonly maxAttempts: number | undefined;
  /** The attempts used before it was last recovered, which no longer count. */
  readonly forgivenAttempts: number;
  /** With `attempt`, it tells deliveries apart, since a fire that is handed back keeps its attempt. */
  readonly handBacks: number;
  /** The current attempt has had its answer, so a repeated ack changes nothing. */
  readonly answered: boolean;
  /** When time alone changes it: a backoff ends, an ack timeout passes or a dry run is given up. */
  readonly wakeAtMs: number | undefined;
  /** While delivered: the subscription that holds it, and that subscription's ack timeout. */
  readonly holder: string | undefined;
  readonly ackTimeoutMs: number | undefined;
  /** Set exactly when it is done, failed or skipped. */
  readonly finishedAtMs: number | undefined;
  readonly error: string | undefined;
  readonly resultJson: string | undefined;
  readonly skipReason: SkipReason | undefined;
  readonly traceparent: string | undefined;
  /** Exactly one of `deadline` and `job` is set. */
  readonly deadline: DeadlineOrigin | undefined;
  readonly job: JobOrigin | undefined;
  /** How many attempts in a row have ended with no answer, as they do when the fire crashes its subscriber. */
  readonly lostAttempts: number;
  /** The length of the backoff or the extension that ends at `wakeAtMs`. */
  readonly waitMs: number | undefined;
  /** See rules/failed-attempts.ts. */
  readonly failedAttemptsJson: string | undefined;
}

export interface MarkKey {
  readonly scope: string;
  readonly name: string;
}

/** A small fact that a rule must remember, such as a request id. marks.ts lists the kinds. */
export interface Mark extends MarkKey {
  readonly value: string;
  readonly expiresAtMs: number | undefined;
}

export function amend(fire: FireRecord, changes: Partial<FireRecord>): FireRecord {
  return Object.assign(copyOf(fire), changes);
}

/**
 * A copy to change, for the rules that every fire passes, where `amend` would be most of the cost. Spelled out, since a
 * spread has a new shape in V8 each time, which slows all code that reads it.
 */
export function copyOf(fire: FireRecord): { -readonly [Field in keyof FireRecord]: FireRecord[Field] } {
  return {
    id: fire.id,
    topic: fire.topic,
    state: fire.state,
    scheduledAtMs: fire.scheduledAtMs,
    firedAtMs: fire.firedAtMs,
    attempt: fire.attempt,
    maxAttempts: fire.maxAttempts,
    forgivenAttempts: fire.forgivenAttempts,
    handBacks: fire.handBacks,
    answered: fire.answered,
    wakeAtMs: fire.wakeAtMs,
    holder: fire.holder,
    ackTimeoutMs: fire.ackTimeoutMs,
    finishedAtMs: fire.finishedAtMs,
    error: fire.error,
    resultJson: fire.resultJson,
    skipReason: fire.skipReason,
    traceparent: fire.traceparent,
    deadline: fire.deadline,
    job: fire.job,
    lostAttempts: fire.lostAttempts,
    waitMs: fire.waitMs,
    failedAttemptsJson: fire.failedAttemptsJson,
  };
}

export function dueAtMsOf(timer: Timer): number | undefined {
  return timer.kind === "deadline" ? timer.fireAtMs : timer.dueAtMs;
}

/** The topic in whose turns a timer fires. A batch does not know its job's topic, so all batches share an empty name. */
export function dueTopicOf(timer: Timer): string {
  if (timer.kind === "deadline") return timer.topic;
  return timer.kind === "job" ? timer.definition.topic : "";
}

export function payloadJsonOf(fire: FireRecord): string | undefined {
  return fire.deadline ? fire.deadline.payloadJson : fire.job?.payloadJson;
}

/** Each once. */
export function jobIdsOf(fires: readonly FireRecord[]): string[] {
  return [...new Set(fires.flatMap(({ job }) => job?.id ?? []))];
}

export function isUnfinished({ state }: { readonly state?: FireState | undefined }): boolean {
  return state === "waiting" || state === "delivered";
}

export function isDryRun(fire: FireRecord): boolean {
  return fire.job?.cause === "simulation";
}

/** No subscriber has had it. Once one has, even if it handed it back, its work may be under way. */
export function isUntouched({ state, attempt, handBacks, answered }: FireRecord): boolean {
  return state === "waiting" && attempt === 0 && handBacks === 0 && !answered;
}

export function isOfferable(fire: FireRecord): boolean {
  return fire.state === "waiting" && (fire.wakeAtMs === undefined || isDryRun(fire));
}

/** How long after it was due it was made. Nothing if it was skipped or asked for, as by RunJob. */
export function latenessMsOf({ state, job, firedAtMs, scheduledAtMs }: FireRecord): number | undefined {
  if (state === "skipped" || (job && job.cause !== "schedule")) return undefined;
  return firedAtMs - scheduledAtMs - (job?.jitterMs ?? 0);
}
