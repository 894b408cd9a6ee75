import { hash } from "node:crypto";
import { TARGET_TOPIC_PREFIX, type TargetKind } from "../../core/targets.js";
import type { DeadlineKey, Lineage, Mark, MarkKey } from "./records.js";
import { isControlled, type TopicControls } from "./rules/topic-controls.js";

// Every kind of mark. These scopes and names are part of the stored format.

/** When a claim last fired, for the rate limit. Expires with the limit's interval. */
export function lastFireKey({ source, claimId }: DeadlineKey): MarkKey {
  return { scope: `last-fire:${source}`, name: claimId };
}

export const FIRED_SCOPE = "fired";
const TIME_RADIX = 36;
const TIME_DIGITS = 11;
/** 96 bits. A digest has to differ only from those of deadlines in the same millisecond. */
const DIGEST_DIGITS = 16;

/** The deadline's time, so that these marks sort by it, and a digest, so that long ids take no more room. */
export function firedMarkKey({ source, claimId, fireAtMs }: DeadlineKey): MarkKey {
  const digest = hash("sha256", JSON.stringify([source, claimId]), "base64url").slice(0, DIGEST_DIGITS);
  return { scope: FIRED_SCOPE, name: fireAtMs.toString(TIME_RADIX).padStart(TIME_DIGITS, "0") + digest };
}

/** A deadline has fired, and its fire is gone. The value is how many milliseconds late it fired. */
export function firedMark(key: DeadlineKey, firedAtMs: number): Mark {
  const { scope, name } = firedMarkKey(key);
  return { scope, name, value: String(firedAtMs - key.fireAtMs), expiresAtMs: undefined };
}

/** The time of the deadline that a fired mark of this name stands for. */
export function fireAtMsIn(name: string): number {
  return Number.parseInt(name.slice(0, TIME_DIGITS), TIME_RADIX);
}

export function firedAtMsOf({ name, value }: Mark): number {
  return fireAtMsIn(name) + Number(value);
}

export function pinScope(source: string): string {
  return `pin:${source}`;
}

/** A watched file's deadline has fired. It outlasts even a fired mark, since the file is read at each start. */
export function pin({ source, claimId, fireAtMs }: DeadlineKey): Mark {
  return { scope: pinScope(source), name: `${fireAtMs}:${claimId}`, value: "", expiresAtMs: undefined };
}

export function pinnedKey({ scope, name }: MarkKey): DeadlineKey {
  const colonAt = name.indexOf(":");
  const source = scope.slice(pinScope("").length);
  return { source, claimId: name.slice(colonAt + 1), fireAtMs: Number(name.slice(0, colonAt)) };
}

/** A job that was deleted after its last fire. It never expires, since a jobs file is applied again at each deploy. */
export function ranJobKey(jobId: string): MarkKey {
  return { scope: "ran-job", name: jobId };
}

/** What has been done to the jobs that have had an id. rules/job-events.ts has the value. */
export function jobEventsKey(jobId: string): MarkKey {
  return { scope: "job-events", name: jobId };
}

/** An id that has been part of a rename. It never expires, and rules/rename-job.ts has the value. */
export function jobIdKey(jobId: string): MarkKey {
  return { scope: "job-id", name: jobId };
}

/** The parts of a large ApplyJobs that are not written yet. jobs/large-applies.ts has the names and values. */
export const JOB_APPLY_SCOPE = "job-apply";

export const JOB_MOVE_SCOPE = "job-move";

/** A renamed job whose finished fires are not all under its new id yet. */
export function jobMoveKey({ id, generation }: Lineage): MarkKey {
  return { scope: JOB_MOVE_SCOPE, name: `${generation}:${id}` };
}

/** The fire or batch that a request id made. It is renewed for as long as that is stored. */
export function requestKey(kind: "run" | "batch", { id, generation }: Lineage, requestId: string): MarkKey {
  return { scope: `${kind}-request${generation || ""}:${id}`, name: requestId };
}

/** Absent for a mark that is no request id's. */
export function requestKindOf({ scope }: MarkKey): "run" | "batch" | undefined {
  return (["run", "batch"] as const).find((kind) => scope.startsWith(`${kind}-request`));
}

/** A bundle file or a run from which a watch has armed a source. */
export interface SourceFile {
  /** Its name in the watched folder. */
  readonly name: string;
  readonly source: string;
  readonly isRun: boolean;
  /** The file system that the folder was on. */
  readonly device: string;
}

export function sourceFileScope(watchId: string): string {
  return `holding:${watchId}`;
}

export function sourceFileMark(watchId: string, { name, source, isRun, device }: SourceFile): Mark {
  const value = `${isRun ? "run" : "file"}:${device}`;
  return { scope: sourceFileScope(watchId), name: `${name}/${source}`, value, expiresAtMs: undefined };
}

export function sourceFileOf({ name, value }: Mark): SourceFile {
  const slashAt = name.indexOf("/");
  const [kind, device = ""] = value.split(":");
  return { name: name.slice(0, slashAt), source: name.slice(slashAt + 1), isRun: kind === "run", device };
}

/** The ids of the watches whose files name a source, and so need its pins, with spaces between. */
export function watchersKey(source: string): MarkKey {
  return { scope: "watchers", name: source };
}

export const TARGET_SCOPE = "target";

export interface StoredTarget {
  readonly name: string;
  readonly kind: TargetKind;
  /** When it last had a worker. */
  readonly seenAtMs: number;
  /** That of the last worker that declared it as a Pact target, whatever its kind is since. */
  readonly journalId: string | undefined;
  /** Each change of journal so far, as `OLD>NEW`. */
  readonly replacements: readonly string[];
  readonly pactJson: string | undefined;
}

/** The target behind a topic that starts with `target:`. */
export function targetKey(topic: string): MarkKey {
  return { scope: TARGET_SCOPE, name: topic.slice(TARGET_TOPIC_PREFIX.length) };
}

/** The value is `KIND:SEEN_AT`, then `JOURNAL,REPLACEMENT,…` and the description, if any, each after a space. */
export function targetMark({ name, kind, seenAtMs, journalId, replacements, pactJson }: StoredTarget): Mark {
  const journals = journalId && [journalId, ...replacements].join(",");
  const value = [`${kind}:${seenAtMs}`, journals, pactJson].filter(Boolean).join(" ");
  return { scope: TARGET_SCOPE, name, value, expiresAtMs: undefined };
}

export function targetIn({ name, value }: Mark): StoredTarget {
  const [head = "", journals] = value.split(" ", 2);
  const [kind, seenAtMs] = head.split(":");
  const [journalId, ...replacements] = journals?.split(",") ?? [];
  const pactJson = (journals && value.slice(head.length + journals.length + 2)) || undefined;
  return { name, kind: kind as TargetKind, seenAtMs: Number(seenAtMs), journalId, replacements, pactJson };
}

/** The tallies from a time on, one for each step; overview/activity.ts has the value. Expires once no chart shows it. */
export function activityKey(stepMs: number, startMs: number): MarkKey {
  return { scope: "activity", name: `${stepMs}:${startMs}` };
}

/** When counting began, and the latest writes of tallies. Expires with the last of them. */
export const ACTIVITY_LOG: MarkKey = { scope: "activity", name: "log" };

export const TOPIC_SCOPE = "topic";

export function topicKey(topic: string): MarkKey {
  return { scope: TOPIC_SCOPE, name: topic };
}

/** The value is the controls as JSON. A topic with no pause and no limit has no mark. */
export function topicMark(topic: string, controls: TopicControls): Mark | undefined {
  if (!isControlled(controls)) return undefined;
  const { pausedAtMs, maxInFlight, rate, recent } = controls;
  const value = JSON.stringify({ pausedAtMs, maxInFlight, rate, recent });
  return { ...topicKey(topic), value, expiresAtMs: undefined };
}

export function controlsIn({ value }: Mark): TopicControls {
  return JSON.parse(value);
}

/** A mark for each replica that has subscribers. The value is their number for each list of topics, as JSON. */
export const SUBSCRIBERS_SCOPE = "subscribers";

/** A mark for each Drain that waits for the replica with its stream. See delivery/drains.ts. */
export const DRAIN_SCOPE = "drain";

/** The failures since the last alert: `Failures` of rules/alert.ts, as JSON. Absent if there are none. */
export const UNREPORTED_FAILURES: MarkKey = { scope: "alert", name: "unreported" };

/** The latest alert of a kind: `LastAlert` of rules/alert.ts, as JSON. */
export function lastAlertKey(kind: "failures" | "waiting"): MarkKey {
  return { scope: "alert", name: `last-${kind}` };
}

/** The value is the key that seals the page tokens of callers who are limited to topics. */
export const PAGE_KEY: MarkKey = { scope: "page-key", name: "1" };

/** The latest Arm that was too large for one transaction. The value is `Progress` of arming/staging.ts, as JSON. */
export const LARGE_ARM: MarkKey = { scope: "large-arm", name: "progress" };

/** A part of a large Arm's request; a tally of what was done for its caller; a claim that a tick has applied it to. */
export type LargeArmMarkKind = "part" | "tally" | "early";

export function largeArmKey(id: string, kind: LargeArmMarkKind, number: number): MarkKey {
  return { scope: `large-arm:${id}:${kind}`, name: String(number) };
}

/** Absent for a mark that `largeArmKey` did not name. */
export function largeArmIdIn({ scope }: MarkKey): string | undefined {
  return scope.startsWith("large-arm:") ? scope.split(":")[1] : undefined;
}

/** An Ephemeris store has been imported in full. The value is its path. */
export const EPHEMERIS_IMPORT: MarkKey = { scope: "import", name: "ephemeris" };

/** A restore has begun to fill the store, and no engine may start on it. The value tells restores apart. */
export const UNFINISHED_RESTORE: MarkKey = { scope: "restore", name: "unfinished" };

/** Marks by their key. */
export class MarkSet {
  readonly #marks = new Map<string, Mark>();

  constructor(marks: readonly Mark[] = []) {
    for (const mark of marks) this.add(mark);
  }

  get(key: MarkKey): Mark | undefined {
    return this.#marks.get(MarkSet.#text(key));
  }

  add(mark: Mark): void {
    this.#marks.set(MarkSet.#text(mark), mark);
  }

  values(): Mark[] {
    return [...this.#marks.values()];
  }

  static #text({ scope, name }: MarkKey): string {
    return `${scope.length}:${scope}${name}`;
  }
}
