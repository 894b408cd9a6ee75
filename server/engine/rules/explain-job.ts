import { quote } from "../../../core/errors.js";
import { occurrencesOf } from "../../../core/job/occurrences.js";
import { formatDuration } from "../../../core/schedule/duration.js";
import { isTargetTopic } from "../../../core/targets.js";
import { type FireRecord, isOfferable, type JobRecord, type SkipReason } from "../records.js";
import { isHeldBack, type Overlap } from "./fire-job.js";
import { jitterOf } from "./jitter.js";
import type { JobEvent } from "./job-events.js";

// Why a job has not run, and when it will. A run can be stopped in three places: the schedule makes no occurrence,
// the overlap policy makes no fire of it, or the fire reaches no subscriber. Obstacles are listed in that order, except
// that the overlap follows whatever keeps the earlier fire from finishing, since that is the thing to mend.

const MAX_QUOTED_ERROR = 200;

export interface Obstacle {
  readonly kind:
    | "paused"
    | "ended"
    | "not-started"
    | "overlap"
    | "no-subscriber"
    | "topic-paused"
    | "backlog"
    | "retrying"
    | "last-fire"
    | "gone";
  readonly message: string;
  readonly sinceMs?: number | undefined;
  readonly fireId?: string | undefined;
}

export interface Explanation {
  readonly obstacles: readonly Obstacle[];
  /** Its next occurrence, if one will come without anybody's help. */
  readonly nextFireAtMs: number | undefined;
  readonly outlook: string;
}

export interface TopicFacts {
  readonly topic: string;
  readonly waiting: number;
  readonly delivered: number;
  readonly subscribers: number;
  readonly pausedAtMs?: number | undefined;
  readonly maxInFlight?: number | undefined;
  readonly rate?: { readonly count: number; readonly perMs: number } | undefined;
}

export interface JobFacts {
  readonly job: JobRecord;
  /** Its own policy, or its target's. */
  readonly overlap: Overlap;
  readonly pausedAtMs: number | undefined;
  /** Its waiting and delivered fires, oldest first. */
  readonly unfinished: readonly FireRecord[];
  /** Its newest fire, if that is still stored. */
  readonly lastFire: FireRecord | undefined;
  /** The job's topic and, if its oldest waiting fire is on an earlier one, that too. */
  readonly topics: readonly TopicFacts[];
}

const SKIPS: Partial<Record<SkipReason, string>> = {
  late: "it would have started later than the job allows",
  overlap: "an earlier fire was unfinished",
  paused: "the job was paused",
  rescheduled: "the job's schedule changed",
  replaced: "a later fire replaced it",
  discarded: "it had failed, and was discarded",
};

export function explainJob(facts: JobFacts, nowMs: number): Explanation {
  const { job, overlap, unfinished, topics } = facts;
  const waiting = unfinished.find(({ state }) => state === "waiting");
  const hasFuture = job.nextFireAtMs !== undefined;
  const delivery = topics.flatMap((topic) => {
    const fire = waiting?.topic === topic.topic ? waiting : undefined;
    return fire || hasFuture ? ofTopic(topic, fire) : [];
  });
  const isHeld = isHeldBack(job, overlap, job.unfinishedFires);
  const obstacles = [
    ofSchedule(facts, nowMs),
    ...delivery,
    ofRetry(unfinished),
    hasFuture ? ofOverlap(facts, isHeld) : undefined,
    ofLastFire(facts),
  ].filter((obstacle) => obstacle !== undefined);
  const isOverdue = isHeld && (job.nextFireAtMs ?? nowMs) <= nowMs;
  return {
    obstacles,
    nextFireAtMs: job.paused || isOverdue ? undefined : job.nextFireAtMs,
    outlook: outlookOf(job, isHeld, new Set(obstacles.map(({ kind }) => kind)), nowMs),
  };
}

/** For an id without a job. `last` is the event that ended it, and a one-off is known long after that has gone. */
export function explainGone(last: JobEvent | undefined, hasRun: boolean): Explanation {
  const when = last ? ` at ${timeOf(last.atMs)}` : "";
  const answer = (message: string, outlook: string): Explanation => ({
    obstacles: [{ kind: "gone", message, sinceMs: last?.atMs }],
    nextFireAtMs: undefined,
    outlook,
  });
  if (hasRun) {
    return answer(
      "It has made its last fire, and deleteAfterRun has deleted it.",
      "Putting it again does nothing, unless it is deleted first.",
    );
  }
  if (last?.kind === "renamed") return answer(`It was renamed ${last.detail}${when}.`, "It goes on under its new id.");
  return answer(`It was deleted${when}.`, "It will not run unless it is put again.");
}

function ofSchedule({ job, pausedAtMs }: JobFacts, nowMs: number): Obstacle | undefined {
  const { startAtMs = 0 } = job.definition;
  if (job.paused) {
    const since = pausedAtMs === undefined ? "is paused" : `has been paused since ${timeOf(pausedAtMs)}`;
    const lift = job.nextFireAtMs === undefined ? `It has also ended: ${endOf(job)}` : "Resume it to go on";
    return { kind: "paused", message: `It ${since}. ${lift}.`, sinceMs: pausedAtMs };
  }
  if (job.nextFireAtMs === undefined) {
    return { kind: "ended", message: `It has ended: ${endOf(job)}.`, sinceMs: job.lastOccurrenceMs };
  }
  if (startAtMs <= nowMs) return undefined;
  return { kind: "not-started", message: `It has not started: its startAt is ${timeOf(startAtMs)}.` };
}

function endOf(job: JobRecord): string {
  const { maxRuns, endAtMs, startAtMs = 0, schedule } = job.definition;
  if (maxRuns !== undefined && job.runCount >= maxRuns) return `its runs have reached its maxRuns of ${maxRuns}`;
  if (schedule.at && job.lastOccurrenceMs !== undefined)
    return `its one time, ${timeOf(job.lastOccurrenceMs)}, has passed`;
  if (endAtMs !== undefined && occurrencesOf(job).nextAfter(endAtMs) !== undefined) {
    return `it has no more occurrences up to its endAt, ${timeOf(endAtMs)}`;
  }
  if (job.lastOccurrenceMs !== undefined || startAtMs === 0) return "its schedule has no more occurrences";
  return `its schedule has no occurrence from its startAt, ${timeOf(startAtMs)}`;
}

/** `fire` is the job's oldest that waits on this topic. */
function ofTopic(facts: TopicFacts, fire: FireRecord | undefined): Obstacle[] {
  const { topic, waiting, delivered, subscribers, pausedAtMs, maxInFlight, rate } = facts;
  const [name, fireId] = [quote(topic), fire?.id];
  const obstacles: Obstacle[] = [];
  if (pausedAtMs !== undefined) {
    const message = `Its topic ${name} has been paused since ${timeOf(pausedAtMs)}. Its fires wait until that is resumed.`;
    obstacles.push({ kind: "topic-paused", message, sinceMs: pausedAtMs, fireId });
  }
  if (subscribers === 0) {
    const who = isTargetTopic(topic) ? "No worker runs the target of" : "No subscriber takes";
    const message = `${who} its topic ${name}. Its fires wait until one connects.`;
    obstacles.push({ kind: "no-subscriber", message, sinceMs: fire?.firedAtMs, fireId });
  }
  if (obstacles.length > 0 || !fire || !isOfferable(fire)) return obstacles;
  const limits = [
    maxInFlight && `${maxInFlight} in flight`,
    rate && `${rate.count} per ${formatDuration(rate.perMs)}`,
  ].filter(Boolean);
  const cause = limits.length > 0 ? `which is limited to ${limits.join(" and ")}` : "for a subscriber with room";
  const message = `Its fire ${fire.id} waits on topic ${name}, ${cause} (${waiting} waiting, ${delivered} in flight).`;
  return [{ kind: "backlog", message, sinceMs: fire.firedAtMs, fireId }];
}

function ofRetry(unfinished: readonly FireRecord[]): Obstacle | undefined {
  const fire = unfinished.find(({ state, wakeAtMs }) => state === "waiting" && wakeAtMs !== undefined);
  if (!fire) return undefined;
  const cause =
    fire.error === undefined ? "has been put off" : `failed at attempt ${fire.attempt} with ${errorOf(fire)}`;
  const message = `Its fire ${fire.id} ${cause}. It is offered again at ${timeOf(fire.wakeAtMs as number)}.`;
  return { kind: "retrying", message, sinceMs: fire.firedAtMs, fireId: fire.id };
}

function ofOverlap({ job, overlap, unfinished: [fire] }: JobFacts, isHeld: boolean): Obstacle | undefined {
  if (!isHeld && !(overlap === "skip" && job.unfinishedFires > 0)) return undefined;
  const state = fire?.state === "delivered" ? "is with a subscriber" : "is still waiting";
  const earlier = fire ? `Its fire ${fire.id}, due at ${timeOf(fire.scheduledAtMs)}, ${state}` : "A fire is unfinished";
  const effect =
    overlap === "allow"
      ? `It has ${job.unfinishedFires} unfinished fires, and makes no more until one finishes`
      : `Under "overlap: ${overlap}", later occurrences ${isHeld ? "wait" : "are skipped"} until it finishes`;
  return { kind: "overlap", message: `${earlier}. ${effect}.`, sinceMs: fire?.firedAtMs, fireId: fire?.id };
}

function ofLastFire({ job: { lastFire: last }, lastFire: fire }: JobFacts): Obstacle | undefined {
  if (last?.state !== "failed" && last?.state !== "skipped") return undefined;
  const reason = fire?.skipReason && (SKIPS[fire.skipReason] ?? fire.skipReason);
  const failure = fire ? `failed with ${errorOf(fire)}. Recover it to run it again` : "failed";
  const outcome = last.state === "failed" ? failure : `was skipped${reason ? `: ${reason}` : ""}`;
  const sinceMs = fire?.finishedAtMs ?? last.firedAtMs;
  return { kind: "last-fire", message: `Its last fire, ${last.id}, ${outcome}.`, sinceMs, fireId: fire?.id };
}

function outlookOf(job: JobRecord, isHeld: boolean, kinds: ReadonlySet<Obstacle["kind"]>, nowMs: number): string {
  const { nextFireAtMs: nextMs } = job;
  if (nextMs === undefined) return "It will not fire again, unless its definition changes or it is run by hand.";
  if (job.paused)
    return "It will not fire until it is resumed. It then goes on from that moment, and catches nothing up.";
  const dueAtMs = nextMs + jitterOf(job, nextMs);
  if (isHeld && nextMs <= nowMs)
    return `It has been due since ${timeOf(nextMs)}, and fires when the earlier fire finishes.`;
  const time = `${timeOf(dueAtMs)}${dueAtMs > nextMs ? " (with its jitter)" : ""}`;
  const fires =
    dueAtMs <= nowMs ? `It has been due since ${time}, and fires with the next tick` : `It fires next at ${time}`;
  const needs = [
    kinds.has("topic-paused") && "its topic is resumed",
    kinds.has("no-subscriber") && "a subscriber connects",
  ].filter(Boolean);
  const condition = kinds.has("overlap") ? ", if the earlier fire has finished by then" : "";
  return `${fires}${condition}.${needs.length > 0 ? ` Nothing runs until ${needs.join(" and ")}.` : ""}`;
}

function errorOf({ error = "" }: FireRecord): string {
  return JSON.stringify(
    error.length > MAX_QUOTED_ERROR ? `${error.slice(0, MAX_QUOTED_ERROR).toWellFormed()}…` : error,
  );
}

function timeOf(ms: number): string {
  return new Date(ms).toISOString().replace(".000Z", "Z");
}
