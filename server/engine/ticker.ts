import type { LargeArms } from "./arming/large-arms.js";
import { readControlled } from "./delivery/allowances.js";
import type { Assigner } from "./delivery/dispatcher.js";
import { DueTurns, type TakenDue, takeOldest } from "./due-turns.js";
import type { FireIds } from "./fire-ids.js";
import { roomFor, timerWork } from "./jobs/workload.js";
import { LARGE_ARM, MarkSet } from "./marks.js";
import { dueAtMsOf, type FireRecord } from "./records.js";
import { marksToTick, mayReplace, tick } from "./rules/tick.js";
import type { Settings } from "./settings.js";
import type { Changes, Transaction } from "./store.js";
import type { Transactor } from "./transactor.js";

export interface TickReport {
  readonly nowMs: number;
  /** Oldest first, skipped ones included. */
  readonly fires: FireRecord[];
  readonly more: boolean;
  /** When to tick again. Absent: no timer is pending. */
  readonly nextAtMs: number | undefined;
}

/**
 * Turns due timers into fires. One transaction takes timers off the due index, reads what else the rule
 * needs, and writes the advanced timers together with their fires. So whatever crashes, and however many replicas
 * tick at once, an occurrence is either still pending or has exactly one fire. rules/tick.ts decides what to write.
 */
export class Ticker {
  readonly #transactor: Transactor;
  readonly #largeArms: LargeArms;
  readonly #fireIds: FireIds;
  readonly #settings: Settings;
  readonly #turns: DueTurns;
  /** During a backlog: how many timers like the last tick's are a full tick's work. */
  #room = Number.POSITIVE_INFINITY;

  constructor(transactor: Transactor, largeArms: LargeArms, fireIds: FireIds, settings: Settings) {
    this.#transactor = transactor;
    this.#largeArms = largeArms;
    this.#fireIds = fireIds;
    this.#settings = settings;
    this.#turns = new DueTurns(transactor);
  }

  /** Before a tick with `assign`: finds out which topics have timers in a backlog, if there is one. */
  prepare(): Promise<void> | undefined {
    return this.#turns.prepare();
  }

  /**
   * With `assign` it is the engine's own tick: topics take turns (due-turns.ts), and the same write also delivers the
   * fires that subscribers have room for.
   */
  async tick(maxBatch: number, assign?: Assigner): Promise<TickReport> {
    const { nowMs, fires, taken, changes } = await this.#transactor.commit(async (transaction, changes, nowMs) => {
      const [hasControls, taken, armMarks] = await Promise.all([
        assign && transaction.shareTopicControls(),
        assign ? this.#take(transaction, nowMs, maxBatch) : takeOldest(transaction, nowMs, maxBatch),
        // Sent behind the take, this costs a shared store no round trip of its own.
        this.#transactor.store.sharing && transaction.readMarks([LARGE_ARM]),
      ]);
      // The mark must be read after the last timer was locked, and in a backlog the take has a second step.
      const known = taken.more ? undefined : armMarks;
      const timers = await this.#largeArms.applyToDue(transaction, changes, taken.records, nowMs, known);
      const batchJobIds = new Set(timers.filter((timer) => timer.kind === "batch").map((batch) => batch.jobId));
      const batchJobs = batchJobIds.size > 0 ? await transaction.lockJobs([...batchJobIds]) : [];
      const unfinished: FireRecord[] = [];
      const jobs = timers.filter((timer) => timer.kind === "job");
      for (const job of jobs) {
        if (mayReplace(job, nowMs)) unfinished.push(...(await transaction.lockUnfinishedFires(job.id)));
      }
      const backfillIds = jobs.flatMap((job) => job.backfills?.batchIds ?? []);
      const backfills = backfillIds.length > 0 ? await transaction.lockBatches(backfillIds) : [];
      const markKeys = marksToTick(timers, this.#settings);
      const marks = new MarkSet(markKeys.length > 0 ? await transaction.lockMarks(markKeys) : []);
      const nextId = this.#fireIds.sequence(nowMs);
      const fires = tick(
        { timers, batchJobs, unfinished, backfills, marks },
        taken.room,
        this.#settings,
        nextId,
        nowMs,
        changes,
      );
      if (assign && fires.length > 0) {
        assign(changes.fires, nowMs, hasControls ? await readControlled(transaction, fires) : new Set());
      }
      return { nowMs, fires, taken, changes };
    });
    // The store saw the timers as they were before this write, which may have put a job back into the index.
    const nextAtMs = taken.more
      ? nowMs
      : Math.min(taken.nextAtMs ?? Number.POSITIVE_INFINITY, earliestDueAtMs(changes));
    return { nowMs, fires, more: nextAtMs <= nowMs, nextAtMs: Number.isFinite(nextAtMs) ? nextAtMs : undefined };
  }

  async #take(transaction: Transaction, nowMs: number, maxBatch: number): Promise<TakenDue> {
    const limit = Math.min(maxBatch, this.#room);
    const taken = await this.#turns.take(transaction, nowMs, limit, maxBatch);
    const room = roomFor(taken.records, timerWork);
    // Cutting a take drops its newest timers, which are the other topics'. So only one that is far too large is cut.
    const isCut = taken.records.length > 1.5 * room;
    this.#room = taken.more || isCut ? room : Number.POSITIVE_INFINITY;
    return isCut ? { records: taken.records.slice(0, room), more: true, room } : taken;
  }
}

/** Infinite if the changes set no timer. */
export function earliestDueAtMs({ deadlines, jobs, batches }: Changes): number {
  let atMs = Number.POSITIVE_INFINITY;
  for (const timers of [deadlines, jobs, batches]) {
    for (const { after } of timers) atMs = Math.min(atMs, (after && dueAtMsOf(after)) ?? atMs);
  }
  return atMs;
}
