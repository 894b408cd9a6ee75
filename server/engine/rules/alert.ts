// What an alert says, and when it is due. There are two kinds, failures and waiting, each with a pace of its own.
//
// Whatever happens between two alerts of a kind goes into the second, so the number of alerts depends on how long an
// incident lasts and not on how large it is. The first is due at once, and the gaps then grow to an hour. An hour with
// nothing to report ends the incident. So that one noisy topic does not hide trouble on another for that long, a topic
// which the last alert did not name shortens the gap, unless that alert already had more topics than it could name.

import { errorGroupOf } from "../../../core/error-group.js";
import { type FireRecord, isDryRun } from "../records.js";
import type { Change } from "../store.js";

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
/** After the first alert of an incident, the second, and any later one. */
const GAPS_MS = [MINUTE_MS, 10 * MINUTE_MS, HOUR_MS];
const NEW_TOPIC_GAP_MS = 10 * MINUTE_MS;
const QUIET_MS = HOUR_MS;
/** For topics that still wait, with nothing new to say. */
const REMINDER_MS = 6 * HOUR_MS;
/** A pause is somebody's decision, until it has lasted so long that it may have been forgotten. */
const FORGOTTEN_PAUSE_MS = 24 * HOUR_MS;
const ERROR_CHARACTERS = 200;

/** The most topics, and the most errors, that an alert names. */
export const MAX_NAMED = 10;
/** An alert is a deadline's fire from this source. */
export const ALERT_SOURCE = "tocsin:alerts";

export type AlertKind = "failures" | "waiting";

/** Failures in a bounded size: all are in `count`, and the first topics and errors have counts of their own. */
export interface Failures {
  readonly count: number;
  readonly firstAtMs: number;
  readonly lastAtMs: number;
  readonly topics: readonly { readonly topic: string; readonly count: number }[];
  readonly errors: readonly FailureGroup[];
}

interface FailureGroup {
  readonly errorGroup: string;
  /** The start of the error of `fireId`, which is the group's first. */
  readonly error: string;
  readonly fireId: string;
  readonly count: number;
}

/** A topic with a fire that is ready to be delivered. */
export interface Backlog {
  readonly topic: string;
  readonly waiting: number;
  readonly paused: boolean;
  readonly sinceMs: number;
  /** From when it has waited too long. */
  readonly overdueAtMs: number;
}

/** What the looks at a topic have found, since its queue was last empty. */
export interface Sighting {
  readonly paused: boolean;
  /** Since when each look has found, first in the queue, a fire that has been delivered before. */
  readonly retriesSinceMs: number | undefined;
  /** The first look after its latest pause. */
  readonly resumedAtMs: number | undefined;
}

/** What is stored of a kind's latest alert. */
export interface LastAlert {
  /** Counts the kind's alerts. */
  readonly number: number;
  readonly atMs: number;
  /** How many alerts of its incident came before it. */
  readonly step: number;
  readonly topics: readonly string[];
  readonly namesAllTopics: boolean;
  /** Its fire, and those of earlier alerts that were unfinished then. */
  readonly fireIds: readonly string[];
}

/** When the next alert is due, and its `step`. */
export interface Turn {
  readonly dueAtMs: number;
  readonly step: number;
}

/** Also a fire on an earlier alert topic, since an alert never raises another. */
export function isAlert(fire: FireRecord, alertTopic: string): boolean {
  return fire.topic === alertTopic || fire.deadline?.source === ALERT_SOURCE;
}

/** The failures that these changes bring, if any. */
export function failuresIn(changes: readonly Change<FireRecord>[], alertTopic: string): Failures | undefined {
  let failures: Failures | undefined;
  for (const { before, after } of changes) {
    if (after?.state !== "failed" || before?.state === "failed" || isDryRun(after)) continue;
    if (!isAlert(after, alertTopic)) failures = addFailures(failures, failureOf(after));
  }
  return failures;
}

function failureOf({ id, topic, error = "", finishedAtMs = 0 }: FireRecord): Failures {
  const excerpt = error.slice(0, ERROR_CHARACTERS).toWellFormed();
  return {
    count: 1,
    firstAtMs: finishedAtMs,
    lastAtMs: finishedAtMs,
    topics: [{ topic, count: 1 }],
    errors: [{ errorGroup: errorGroupOf(error), error: excerpt, fireId: id, count: 1 }],
  };
}

export function addFailures(known: Failures | undefined, added: Failures): Failures {
  if (!known) return added;
  return {
    count: known.count + added.count,
    firstAtMs: Math.min(known.firstAtMs, added.firstAtMs),
    lastAtMs: Math.max(known.lastAtMs, added.lastAtMs),
    topics: addCounts(known.topics, added.topics, "topic"),
    errors: addCounts(known.errors, added.errors, "errorGroup"),
  };
}

function addCounts<T extends { readonly count: number }>(known: readonly T[], added: readonly T[], key: keyof T): T[] {
  const sums = [...known];
  for (const entry of added) {
    const at = sums.findIndex((sum) => sum[key] === entry[key]);
    const sum = sums[at];
    if (sum) sums[at] = { ...sum, count: sum.count + entry.count };
    else if (sums.length < MAX_NAMED) sums.push(entry);
  }
  return sums;
}

/** How many of the failures are in none of these entries. */
export function unnamedCount({ count }: Failures, named: readonly { readonly count: number }[]): number {
  return named.reduce((rest, entry) => rest - entry.count, count);
}

/**
 * Since when the first fire of a queue has waited, and from when that is too long. A fire does not record when its
 * backoff ended or it was recovered, so one that has been tried counts from when such a fire was seen there. After a
 * pause, the backlog has the whole span to drain.
 */
export function waitOf(first: FireRecord, seen: Sighting, afterMs: number): Pick<Backlog, "sinceMs" | "overdueAtMs"> {
  const sinceMs = Math.max(first.firedAtMs, seen.retriesSinceMs ?? 0);
  if (seen.paused) return { sinceMs, overdueAtMs: sinceMs + Math.max(afterMs, FORGOTTEN_PAUSE_MS) };
  return { sinceMs, overdueAtMs: Math.max(sinceMs, seen.resumedAtMs ?? 0) + afterMs };
}

export function turnOfFailures(last: LastAlert | undefined, { firstAtMs, topics }: Failures, nowMs: number): Turn {
  return isPaced(last, nowMs) ? turnAfter(last, firstAtMs, topics) : { dueAtMs: nowMs, step: 0 };
}

/** For the topics that have waited too long, of which there is at least one. */
export function turnOfWaiting(last: LastAlert | undefined, overdue: readonly Backlog[], nowMs: number): Turn {
  if (!isPaced(last, nowMs)) return { dueAtMs: nowMs, step: 0 };
  const news = overdue.filter(({ topic, sinceMs, overdueAtMs }) =>
    last.topics.includes(topic) ? sinceMs > last.atMs : last.namesAllTopics || overdueAtMs > last.atMs,
  );
  if (news.length === 0) return { dueAtMs: last.atMs + REMINDER_MS, step: last.step };
  const beganAtMs = news.reduce((atMs, { overdueAtMs }) => Math.min(atMs, overdueAtMs), nowMs);
  return turnAfter(last, beganAtMs, news);
}

/** A last alert in the future means that the clock stepped back. In doubt, alert. */
function isPaced(last: LastAlert | undefined, nowMs: number): last is LastAlert {
  // Replicas read the time a moment apart, which is no step.
  return last !== undefined && last.atMs <= nowMs + MINUTE_MS;
}

function turnAfter(last: LastAlert, beganAtMs: number, topics: readonly { readonly topic: string }[]): Turn {
  if (beganAtMs > last.atMs + QUIET_MS) return { dueAtMs: last.atMs + QUIET_MS, step: 0 };
  const gapMs = GAPS_MS[Math.min(last.step, GAPS_MS.length - 1)] as number;
  const hasNewTopic = last.namesAllTopics && topics.some(({ topic }) => !last.topics.includes(topic));
  return { dueAtMs: last.atMs + (hasNewTopic ? Math.min(gapMs, NEW_TOPIC_GAP_MS) : gapMs), step: last.step + 1 };
}
