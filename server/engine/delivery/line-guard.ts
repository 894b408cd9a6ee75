import { MarkSet, targetKey } from "../marks.js";
import { type FireRecord, jobIdsOf } from "../records.js";
import { overlapOf } from "../rules/fire-job.js";
import { isInLine, waitsInLine } from "../rules/retry-line.js";
import type { Transaction } from "../store.js";

/**
 * By id, how long those of a round's fires must wait whose turn in their job's line has not come (rules/retry-line.ts).
 * The lock on the job keeps two replicas from each delivering one.
 */
export async function guardLines(transaction: Transaction, fires: readonly FireRecord[]): Promise<Map<string, number>> {
  const lines = new Map<string | undefined, FireRecord[]>();
  for (const fire of fires.filter(isInLine)) {
    const line = lines.get(fire.job?.incarnation);
    if (line) line.push(fire);
    else lines.set(fire.job?.incarnation, [fire]);
  }
  // The round's other jobs are locked too. Left to its end, they would be locked out of order.
  const locked = await transaction.lockJobs(jobIdsOf(fires));
  const jobs = locked.filter(({ incarnation }) => lines.has(incarnation));
  const topics = new Set(jobs.flatMap(({ definition }) => (definition.overlap ? [] : definition.topic)));
  const marks = new MarkSet(await transaction.readMarks(Array.from(topics, targetKey)));
  return new Map(jobs.flatMap((job) => waitsInLine(job, overlapOf(job, marks), lines.get(job.incarnation) ?? [])));
}
