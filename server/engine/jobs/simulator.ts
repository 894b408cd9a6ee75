import { quote, TocsinError } from "../../../core/errors.js";
import type { JobDraft } from "../../../core/job/definition.js";
import type { Dispatcher } from "../delivery/dispatcher.js";
import type { FireWatchers } from "../delivery/fire-watchers.js";
import type { FireIds } from "../fire-ids.js";
import { type FireRecord, isUnfinished, type JobRecord } from "../records.js";
import { newJob } from "../rules/define-job.js";
import { draftOf } from "../rules/fire-job.js";
import { newFire } from "../rules/new-fire.js";
import type { Settings } from "../settings.js";
import type { TopicLimit } from "../topic-limit.js";
import type { Transactor } from "../transactor.js";
import { definitionWithin, type Jobs } from "./jobs.js";

/** How long a dry run waits for a subscriber with room. */
const PATIENCE_MS = 10_000;

interface Parts {
  readonly transactor: Transactor;
  readonly jobs: Jobs;
  readonly fireIds: FireIds;
  readonly settings: Settings;
  readonly dispatcher: Dispatcher;
  readonly watchers: FireWatchers;
}

/** Sends dry runs. One is delivered like any fire, and removed once its caller has the answer. */
export class Simulator {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** `subject` is a stored job's id, or a draft. */
  async simulate(subject: string | JobDraft, signal?: AbortSignal, limit?: TopicLimit): Promise<FireRecord> {
    const { transactor, dispatcher, watchers } = this.#parts;
    const job = await this.#jobOf(subject, limit);
    const { topic } = job.definition;
    if (!transactor.store.sharing && !dispatcher.mayDeliverDryRun(topic)) throw noSubscriber(topic);
    const news = watchers.watch([topic]);
    const stop = () => news.close();
    signal?.addEventListener("abort", stop);
    let id: string | undefined;
    try {
      await watchers.live();
      ({ id } = await this.#send(job));
      for (let fires = await news.next(); fires && !signal?.aborted; fires = await news.next()) {
        const outcome = fires.find((fire) => fire.id === id && !isUnfinished(fire));
        if (outcome?.state === "skipped") throw noSubscriber(topic);
        if (outcome) return outcome;
      }
      throw new TocsinError("unavailable", "the simulation was interrupted; try again");
    } finally {
      signal?.removeEventListener("abort", stop);
      stop();
      const ids = id ? [id] : [];
      await transactor.commit(async (transaction, changes) => {
        for (const before of await transaction.lockFires(ids)) changes.fires.push({ before });
      });
    }
  }

  async #jobOf(subject: string | JobDraft, limit: TopicLimit | undefined): Promise<JobRecord> {
    if (typeof subject === "string") return this.#parts.jobs.get(subject, limit);
    const { clock } = this.#parts.transactor;
    const identity = { id: subject.id, incarnation: "", traceparent: undefined, lineage: undefined };
    return { ...newJob(identity, definitionWithin(limit, subject, "job"), clock.nowMs()), revision: 0 };
  }

  #send(job: JobRecord): Promise<FireRecord> {
    const { transactor, fireIds, settings } = this.#parts;
    return transactor.commit(async (_, changes, nowMs) => {
      const draft = { ...draftOf(job, nowMs, settings.defaultMode, { cause: "simulation" }), maxAttempts: 1 };
      const after = { ...newFire(fireIds.sequence(nowMs)(), draft, nowMs), wakeAtMs: nowMs + PATIENCE_MS };
      changes.fires.push({ after });
      return after;
    });
  }
}

function noSubscriber(topic: string): TocsinError {
  const message = `no subscriber of topic ${quote(topic)} took the dry run; start one that sets dryRuns and handles this job`;
  return new TocsinError("failed_precondition", message);
}
