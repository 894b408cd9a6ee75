import type { Logger } from "../../../core/logger.js";
import { zoneDataVersion } from "../../../core/schedule/zone-data.js";
import type { JobRecord } from "../records.js";
import { FIRES_PER_TRANSACTION, reviseFires } from "../revise-fires.js";
import {
  CLOCK_TOLERANCE_MS,
  isAheadOfClock,
  recreate,
  refresh,
  rewind,
  rewindBatch,
  rewindFire,
} from "../rules/replan.js";
import { everyRecord, type Page, type PageRequest } from "../store.js";
import type { Transactor } from "../transactor.js";

const JOBS_PER_TRANSACTION = 100;

/**
 * Goes through the stored jobs, a slice at a time, and mends the plans that the zone rules or the clock have
 * outdated (see rules/replan.ts). It does so once after the start, and again whenever the clock is set back.
 */
export class Replanner {
  readonly #transactor: Transactor;
  readonly #logger: Logger;
  /** The clock's latest reading since the last pass, or before that the time of the newest fire. */
  #latestMs: number;
  /** The zone data that the last pass went by. */
  #zoneData: string | undefined;
  #stopped = false;

  constructor(transactor: Transactor, logger: Logger, newestFireAtMs = 0) {
    this.#transactor = transactor;
    this.#logger = logger;
    this.#latestMs = newestFireAtMs;
  }

  async check(): Promise<void> {
    const nowMs = this.#transactor.clock.nowMs();
    // A tick may be the only thing that saw a clock which was ahead for less than a second.
    const latestMs = Math.max(this.#latestMs, this.#transactor.takeLatestMs());
    const isSetBack = latestMs > nowMs + CLOCK_TOLERANCE_MS;
    this.#latestMs = isSetBack ? nowMs : Math.max(latestMs, nowMs);
    if (!isSetBack && this.#zoneData === zoneDataVersion()) return;
    // A transaction that read the wrong time may still be on its way to the disk, where the pass would not see it.
    if (isSetBack) await this.#transactor.afterRunning();
    try {
      await this.#pass(isSetBack ? latestMs : undefined);
      this.#zoneData = zoneDataVersion();
    } catch (error) {
      this.#latestMs = Math.max(this.#latestMs, latestMs);
      throw error;
    }
  }

  /** Ends a pass that is under way after its current slice. */
  stop(): void {
    this.#stopped = true;
  }

  async #pass(setBackFromMs: number | undefined): Promise<void> {
    const { store, clock } = this.#transactor;
    const jobs = (page: PageRequest) => store.listJobs({}, page);
    const counts = { zoneChanged: 0, rewound: 0, createdLater: 0 };
    for await (const slice of this.#slices(jobs, JOBS_PER_TRANSACTION)) {
      const nowMs = clock.nowMs();
      for (const job of slice) {
        if (isAheadOfClock(job, nowMs)) setBackFromMs = Math.max(setBackFromMs ?? 0, job.plannedAtMs);
        if (recreate(job, nowMs) !== job) counts.createdLater++;
      }
      const outdated = slice.filter((job) => isAheadOfClock(job, nowMs) || refresh(job, nowMs) !== job);
      await this.#replan(outdated, counts, (job) => job);
    }
    if (counts.zoneChanged > 0) {
      const fields = { jobs: counts.zoneChanged, zoneData: zoneDataVersion() };
      this.#logger.info(fields, "the zone rules have changed, and jobs were planned again");
    }
    if (setBackFromMs === undefined) return;

    // Older jobs show that the clock has been here before and leapt ahead, so the younger ones were created in that leap.
    const recreates = counts.rewound > 0 && counts.createdLater > 0;
    for await (const slice of this.#slices(jobs, JOBS_PER_TRANSACTION)) {
      const young = slice.filter((job) => recreates && recreate(job, clock.nowMs()) !== job);
      await this.#replan(young, counts, recreate);
      for (const job of slice) await this.#rewindBatches(job.id);
    }
    await this.#rewindFires();
    const [was, now] = [setBackFromMs, clock.nowMs()].map((ms) => new Date(ms).toISOString());
    this.#logger.warn({ was, now, replannedJobs: counts.rewound }, "the clock was set back; no fire will be repeated");
    if (counts.createdLater > 0 && !recreates) {
      const remedy = "if this clock is right, delete them and put them again";
      this.#logger.warn(
        { jobs: counts.createdLater },
        `jobs were created after the present, and wait for it; ${remedy}`,
      );
    }
  }

  async #replan(
    listed: readonly JobRecord[],
    counts: { zoneChanged: number; rewound: number },
    prepare: (job: JobRecord, nowMs: number) => JobRecord,
  ): Promise<void> {
    if (listed.length === 0) return;
    const moved = await this.#transactor.commit(async (transaction, changes, nowMs) => {
      const moved = { zoneChanged: 0, rewound: 0 };
      for (const before of await transaction.lockJobs(listed.map(({ id }) => id))) {
        const fresh = refresh(before, nowMs);
        let after = prepare(fresh, nowMs);
        if (isAheadOfClock(after, nowMs))
          after = rewind(after, await transaction.lockUnfinishedFires(before.id), nowMs);
        if (fresh.nextFireAtMs !== before.nextFireAtMs && !before.rewind) moved.zoneChanged++;
        // A job of which the clock knows nothing yet is no sign of a leap, whatever gaps its history has.
        if (after.nextFireAtMs !== fresh.nextFireAtMs && after.createdAtMs <= nowMs) moved.rewound++;
        changes.jobs.push({ before, after });
      }
      return moved;
    });
    counts.zoneChanged += moved.zoneChanged;
    counts.rewound += moved.rewound;
  }

  async #rewindBatches(jobId: string): Promise<void> {
    const { store, clock } = this.#transactor;
    for await (const batch of everyRecord((page) => store.listBatches(jobId, page))) {
      if (rewindBatch(batch, clock.nowMs()) === batch) continue;
      await this.#transactor.commit(async (transaction, changes, nowMs) => {
        for (const before of await transaction.lockBatches([batch.id])) {
          changes.batches.push({ before, after: rewindBatch(before, nowMs) });
        }
      });
    }
  }

  async #rewindFires(): Promise<void> {
    const { store, clock } = this.#transactor;
    for (const state of ["delivered", "waiting"] as const) {
      for await (const slice of this.#slices((page) => store.listFires({ state }, page), FIRES_PER_TRANSACTION)) {
        const requests = slice
          .filter((fire) => rewindFire(fire, clock.nowMs()) !== fire)
          .map(({ id }) => ({ fireId: id }));
        await reviseFires(this.#transactor, requests, (fire, _, nowMs) => rewindFire(fire, nowMs));
      }
    }
  }

  async *#slices<T extends { readonly id: string }>(
    list: (page: PageRequest) => Promise<Page<T>>,
    limit: number,
  ): AsyncGenerator<T[]> {
    for (let after: string | undefined, more = true; more && !this.#stopped; ) {
      const page = await list({ limit, after });
      yield page.records;
      [after, more] = [page.records.at(-1)?.id, page.more];
    }
  }
}
