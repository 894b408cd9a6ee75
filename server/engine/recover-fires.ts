import { setImmediate } from "node:timers/promises";
import { invalid } from "../../core/errors.js";
import { checkSpan, MAX_DELAY_MS } from "../../core/limits.js";
import { fireIdAfter } from "./fire-ids.js";
import { FireSearch } from "./fire-search.js";
import type { FireRecord } from "./records.js";
import { discard, type FireQuery, recoverInTurn, type Spread } from "./rules/recovery.js";
import { failedAtMsOf } from "./rules/retention.js";
import type { TopicLimit } from "./topic-limit.js";
import type { Transactor } from "./transactor.js";

// Recovers or discards failed fires in two passes. The first counts them, newest first as a store lists them, and keeps
// only the range of ids of each slice that had any. The second goes through those ranges from the oldest, with a
// transaction for each, in which every fire is tested again. So memory holds one slice, subscribers get the oldest
// fires first, a spread knows each fire's share, and no fire is met twice, however soon it fails again.

export interface Recovery {
  readonly query: Omit<FireQuery, "state">;
  /** Allows an empty query. */
  readonly all?: boolean | undefined;
  readonly discard?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
  readonly spreadMs?: number | undefined;
  /** Default: now. */
  readonly failedByMs?: number | undefined;
}

export interface RecoveryReport {
  readonly count: number;
  readonly failedByMs: number;
}

interface Survey extends RecoveryReport {
  /** Newest first. */
  readonly ranges: { after: string; fromId: string }[];
}

/** An abort ends it after the slice in hand. */
export async function recoverFires(
  transactor: Transactor,
  recovery: Recovery,
  limit?: TopicLimit,
  signal?: AbortSignal,
): Promise<RecoveryReport> {
  checkRecovery(recovery);
  const search = new FireSearch(transactor.store, { ...recovery.query, state: "failed" }, limit);
  const survey = await surveyFailed(transactor, search, recovery.failedByMs, signal);
  const { failedByMs } = survey;
  if (recovery.dryRun) return { count: survey.count, failedByMs };

  const spread: Spread = { startMs: transactor.clock.nowMs(), spanMs: recovery.spreadMs ?? 0, count: survey.count };
  const isTaken = (fire: FireRecord) => hadFailed(fire, failedByMs) && search.accepts(fire);
  let count = 0;
  for (const [index, { after, fromId }] of survey.ranges.toReversed().entries()) {
    if (index > 0) await setImmediate();
    // A range holds more than one slice only if other fires have failed in it since.
    for await (const { matches } of search.slices(after, fromId)) {
      signal?.throwIfAborted();
      const ids = matches.filter((fire) => hadFailed(fire, failedByMs)).map(({ id }) => id);
      count += await transactor.commit(async (transaction, changes, nowMs) => {
        const fires = (await transaction.lockFires(ids)).filter(isTaken).sort((a, b) => (a.id < b.id ? -1 : 1));
        for (const [at, before] of fires.entries()) {
          const revised = recovery.discard ? discard(before, nowMs) : recoverInTurn(before, count + at, spread, nowMs);
          changes.fires.push({ before, after: revised });
        }
        return fires.length;
      });
    }
  }
  return { count, failedByMs };
}

async function surveyFailed(
  transactor: Transactor,
  search: FireSearch,
  givenMs: number | undefined,
  signal: AbortSignal | undefined,
): Promise<Survey> {
  // A shared store's clock is exact only inside a transaction.
  const startMs = await transactor.commit(async (_transaction, _changes, nowMs) => nowMs);
  let [count, failedByMs] = [0, givenMs ?? startMs];
  const ranges: Survey["ranges"] = [];
  for await (const { matches } of search.slices()) {
    signal?.throwIfAborted();
    if (givenMs === undefined) failedByMs = Math.max(failedByMs, latestAhead(matches, transactor.clock.nowMs()));
    const fires = matches.filter((fire) => hadFailed(fire, failedByMs));
    const [newest, oldest] = [fires[0], fires.at(-1)];
    if (newest && oldest) ranges.push({ after: fireIdAfter(newest.id), fromId: oldest.id });
    count += fires.length;
  }
  return { count, failedByMs, ranges };
}

/** A failure that lies in the future happened before the clock was set back, and so before this call. */
function latestAhead(fires: readonly FireRecord[], nowMs: number): number {
  return Math.max(0, ...fires.map((fire) => failedAtMsOf(fire) ?? 0).filter((atMs) => atMs > nowMs));
}

function hadFailed(fire: FireRecord, byMs: number): boolean {
  return (failedAtMsOf(fire) ?? Number.POSITIVE_INFINITY) <= byMs;
}

function checkRecovery({ query, all, discard, spreadMs }: Recovery): void {
  if (!all && Object.values(query).every((value) => value === undefined)) {
    throw invalid("all: no filter is given; give one, or set this to reach every failed fire");
  }
  if (spreadMs === undefined) return;
  checkSpan("spread", spreadMs, 0, MAX_DELAY_MS);
  if (discard && spreadMs > 0) throw invalid("spread: paces a retry; leave it out to discard");
}
