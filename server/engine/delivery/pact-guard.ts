import { MarkSet, targetIn, targetKey } from "../marks.js";
import { type FireRecord, isUntouched, jobIdsOf } from "../records.js";
import { refusalOf } from "../rules/declare-target.js";
import { overlapOf } from "../rules/fire-job.js";
import { isInLine } from "../rules/retry-line.js";
import type { Transaction } from "../store.js";
import type { Subscriber } from "./subscriber.js";

// What a round checks before it delivers fires that may be a Pact target's. It does so under the lock on the target's
// mark, so that once a journal is replaced, through whichever replica, no fire goes to a worker of the old one.
// Workers that declare another kind are spared the cost: `Targets` checks those when it renews their targets.

export function needsGuard({ targets }: Subscriber): boolean {
  for (const declared of targets.values()) if (!declared || declared.kind === "pact") return true;
  return false;
}

/** Turns the subscriber away if any of these targets, as stored, is not for it. */
export function refuseIfUnfit(subscriber: Subscriber, marks: MarkSet): void {
  for (const [topic, declared] of subscriber.targets) {
    const mark = marks.get(targetKey(topic));
    const refusal = refusalOf(mark && targetIn(mark), declared);
    if (refusal) subscriber.refuse(refusal);
  }
}

/**
 * Turns away the subscribers that are unfit, and returns the ids of the fires that must wait for an earlier one of
 * their job. A job makes such fires only before its target is first declared, while nobody knows that it is to wait.
 */
export async function guardRound(
  transaction: Transaction,
  subscribers: readonly Subscriber[],
  fires: readonly FireRecord[],
): Promise<Set<string>> {
  const topics = new Set(subscribers.flatMap(({ targets }) => [...targets.keys()]));
  const isPact = (topic: string) => subscribers.some(({ targets }) => targets.get(topic)?.kind === "pact");
  const starting = fires.filter((fire) => isScheduled(fire) && isUntouched(fire) && isPact(fire.topic));
  // Fires, then jobs, then marks: an ack and a tick lock in that order too.
  const earliestMs = new Map<string | undefined, number>();
  for (const jobId of jobIdsOf(starting)) {
    // A fire in its job's line waits for the others, so they must not wait for it.
    const unfinished = (await transaction.lockUnfinishedFires(jobId)).filter((fire) => !isInLine(fire));
    for (const { job, scheduledAtMs } of unfinished.filter(isScheduled)) {
      earliestMs.set(job?.incarnation, Math.min(scheduledAtMs, earliestMs.get(job?.incarnation) ?? scheduledAtMs));
    }
  }
  const jobs = await transaction.lockJobs(jobIdsOf(fires));
  const marks = new MarkSet(await transaction.lockMarks(Array.from(topics, targetKey)));
  for (const subscriber of subscribers) refuseIfUnfit(subscriber, marks);
  const waiting = new Set(jobs.filter((job) => overlapOf(job, marks) === "wait").map((job) => job.incarnation));
  const isBehind = ({ job, scheduledAtMs }: FireRecord) =>
    waiting.has(job?.incarnation ?? "") && scheduledAtMs > (earliestMs.get(job?.incarnation) ?? scheduledAtMs);
  return new Set(starting.filter(isBehind).map(({ id }) => id));
}

function isScheduled({ job }: FireRecord): boolean {
  return job?.cause === "schedule";
}
