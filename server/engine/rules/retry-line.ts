import { amend, type FireRecord, isUnfinished, type JobRecord, type RetryLine } from "../records.js";
import type { Change } from "../store.js";
import { runsOneAtATime } from "./backfill.js";
import { isHeldBack, type Overlap } from "./fire-job.js";

// The fires of a job that a bulk recovery retries stand in a line. Each draws a ticket, and the job counts the tickets
// that it has issued, those whose fires have ended and those whose fires are delivered. So a round tells from the job's
// record alone whether a fire's turn has come, however long the line is.
//
// A fire that must wait leaves its topic's queue for a span that grows with its distance from the front. All the fires
// of a line of n thus look about ln(n) times a second. One that ends out of turn only lets another up to the front
// early, so the oldest that is left is always there.

/** Asks for a ticket, which the end of the transaction issues. Real ones count from 1. */
export const TICKET_WANTED = 0;
const WAIT_PER_PLACE_MS = 1000;
const NO_LINE: RetryLine = { issued: 0, ended: 0, delivered: 0 };

export function withTicket(fire: FireRecord, ticket: number | undefined): FireRecord {
  return fire.job ? amend(fire, { job: { ...fire.job, ticket } }) : fire;
}

export function isInLine(fire: FireRecord | undefined): boolean {
  return fire?.job?.ticket !== undefined && isUnfinished(fire);
}

/** Gives tickets to the fires that want one, in their order. A deleted job has no line. */
export function issueTickets(fires: Change<FireRecord>[], jobs: readonly JobRecord[]): void {
  const issued = new Map(jobs.map((job) => [job.incarnation, job.retryLine?.issued ?? 0]));
  for (const [index, { before, after }] of fires.entries()) {
    if (after?.job?.ticket !== TICKET_WANTED) continue;
    const last = issued.get(after.job.incarnation);
    if (last !== undefined) issued.set(after.job.incarnation, last + 1);
    fires[index] = { before, after: withTicket(after, last === undefined ? undefined : last + 1) };
  }
}

/** Takes a change of state of one of the job's fires into its line, which is dropped once it is empty. */
export function tallyLine(line: RetryLine | undefined, { before, after }: Change<FireRecord>): RetryLine | undefined {
  const [was, is] = [isInLine(before), isInLine(after)];
  if (!was && !is) return line;
  const { issued, ended, delivered } = line ?? NO_LINE;
  const tallied = {
    issued: issued + Number(is && !was),
    ended: ended + Number(was && !is),
    delivered: delivered + Number(is && after?.state === "delivered") - Number(was && before?.state === "delivered"),
  };
  return tallied.ended < tallied.issued ? tallied : undefined;
}

/** The line that these fires of one job make, for when its counts cannot be trusted. */
export function lineOf(fires: readonly FireRecord[]): RetryLine | undefined {
  const inLine = fires.filter(isInLine);
  if (inLine.length === 0) return undefined;
  // Enough count as ended that each fire reaches the front, whatever gaps and repeats damage has left in the tickets.
  const tickets = inLine.map(({ job }) => job?.ticket ?? 0).sort((a, b) => a - b);
  const ended = tickets.reduce((most, ticket, ahead) => Math.max(most, ticket - 1 - ahead), 0);
  const delivered = inLine.filter(({ state }) => state === "delivered").length;
  return { issued: ended + inLine.length, ended, delivered };
}

/** How long those of a round's fires that are in the job's line must stay out of the queue. At most one need not. */
export function waitsInLine(job: JobRecord, overlap: Overlap, fires: readonly FireRecord[]): [string, number][] {
  if (!job.retryLine || !runsOneAtATime(overlap)) return [];
  const { issued, ended, delivered } = job.retryLine;
  // The job's other unfinished fires go first, since nothing would keep them from starting beside a retried one.
  // `isHeldBack` leaves out a fire that a wrong clock made early, so that one is not left out here as well.
  const inLine = issued - ended - (job.rewind?.isEarlyFireInLine ? 1 : 0);
  let isFree = delivered <= 0 && !isHeldBack(job, "wait", job.unfinishedFires - inLine);
  const waits: [string, number][] = [];
  for (const fire of fires) {
    const ahead = (fire.job?.ticket ?? 0) - 1 - ended;
    if (isFree && ahead <= 0) isFree = false;
    else waits.push([fire.id, Math.max(1, ahead) * WAIT_PER_PLACE_MS]);
  }
  return waits;
}
