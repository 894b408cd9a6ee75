import { jobMoveKey, MarkSet, targetKey } from "../marks.js";
import {
  type BatchRecord,
  type FireRecord,
  isDryRun,
  isUnfinished,
  type JobOrigin,
  type JobRecord,
  lineageOf,
} from "../records.js";
import { isBackfill, tallyBackfill } from "../rules/backfill.js";
import { moved, moveIn } from "../rules/rename-job.js";
import { issueTickets, TICKET_WANTED } from "../rules/retry-line.js";
import { holdForTarget, mayBeHeldByTarget, place, tally } from "../rules/tally-job.js";
import type { Change, Changes, Transaction } from "../store.js";

/** Runs at the end of every transaction, so that no rule about fires has to remember their jobs. */
export async function tallyJobs(transaction: Transaction, changes: Changes, nowMs: number): Promise<void> {
  if (changes.fires.some(isRevived)) {
    await moveRevived(transaction, changes.fires);
    const retried = changes.fires.filter(({ after }) => after?.job?.ticket === TICKET_WANTED);
    if (retried.length > 0) issueTickets(changes.fires, await transaction.lockJobs([...new Set(retried.map(jobIdOf))]));
  }
  const fires = changes.fires.filter(concernsJob);
  if (fires.length === 0 && changes.jobs.length === 0) return;
  const jobs = new Map<string, Change<JobRecord>>();
  for (const change of changes.jobs.splice(0)) jobs.set(((change.before ?? change.after) as JobRecord).id, change);
  const unread = new Set(fires.map(jobIdOf).filter((id) => !jobs.has(id)));
  if (unread.size > 0) {
    for (const job of await transaction.lockJobs([...unread])) jobs.set(job.id, { before: job, after: job });
  }
  for (const fire of fires) {
    const change = jobs.get(jobIdOf(fire));
    if (change?.after) jobs.set(change.after.id, { before: change.before, after: tally(change.after, fire, nowMs) });
  }
  for (const { before, after } of jobs.values()) {
    if (after !== before) changes.jobs.push({ before, after: after && place(after, before, nowMs) });
  }
  if (fires.some(movesBackfill)) await tallyBackfills(transaction, fires.filter(movesBackfill), changes);
  const followers = changes.jobs.flatMap(({ before, after }, index) =>
    after && mayBeHeldByTarget(after, nowMs) ? [{ before, after, index }] : [],
  );
  if (followers.length === 0) return;
  const topics = new Set(followers.map(({ after }) => after.definition.topic));
  const marks = new MarkSet(await transaction.lockMarks(Array.from(topics, targetKey)));
  for (const { before, after, index } of followers)
    changes.jobs[index] = { before, after: holdForTarget(after, marks, nowMs) };
}

/** The tick that makes a backfill's fire has counted it, and a delivery changes no count. */
function movesBackfill({ before, after }: Change<FireRecord>): boolean {
  return after?.job?.cause === "backfill" && before !== undefined && !(isUnfinished(before) && isUnfinished(after));
}

async function tallyBackfills(
  transaction: Transaction,
  fires: readonly Change<FireRecord>[],
  changes: Changes,
): Promise<void> {
  const batches = new Map<string, Change<BatchRecord>>();
  for (const change of changes.batches.splice(0))
    batches.set(((change.before ?? change.after) as BatchRecord).id, change);
  const batchIdOf = ({ after }: Change<FireRecord>) => after?.job?.batchId ?? "";
  const unread = new Set(fires.map(batchIdOf).filter((id) => !batches.has(id)));
  for (const batch of await transaction.lockBatches([...unread]))
    batches.set(batch.id, { before: batch, after: batch });
  for (const fire of fires) {
    const { before, after } = batches.get(batchIdOf(fire)) ?? {};
    if (!after || !isBackfill(after)) continue;
    batches.set(after.id, { before, after: tallyBackfill(after, fire.before as FireRecord, fire.after as FireRecord) });
  }
  changes.batches.push(...batches.values());
}

/** A finished fire that changes state, as by being recovered, cannot wait its turn to be moved to a renamed job. */
async function moveRevived(transaction: Transaction, fires: Change<FireRecord>[]): Promise<void> {
  const keyOf = ({ after }: Change<FireRecord>) => jobMoveKey(lineageOf(after?.job as JobOrigin));
  const revived = fires.filter(isRevived);
  // This waits for a rename that is under way, whose move is then among the marks.
  await transaction.lockJobs([...new Set(revived.map(jobIdOf))]);
  const marks = new MarkSet(await transaction.lockMarks(revived.map(keyOf)));
  for (const [index, change] of fires.entries()) {
    const mark = isRevived(change) && marks.get(keyOf(change));
    const after = mark && moved(change.after as FireRecord, moveIn(mark));
    if (after) fires[index] = { before: change.before, after };
  }
}

function isRevived(change: Change<FireRecord>): boolean {
  return concernsJob(change) && change.before !== undefined && !isUnfinished(change.before);
}

function concernsJob({ before, after }: Change<FireRecord>): boolean {
  return after?.job !== undefined && before?.state !== after.state && !isDryRun(after);
}

function jobIdOf({ after }: Change<FireRecord>): string {
  return after?.job?.id ?? "";
}
