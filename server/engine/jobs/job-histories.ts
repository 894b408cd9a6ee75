import { checkId } from "../../../core/limits.js";
import type { Clock } from "../clock.js";
import { jobEventsKey, MarkSet, ranJobKey, targetKey } from "../marks.js";
import { type FireRecord, isDryRun, type JobRecord } from "../records.js";
import { type Explanation, explainGone, explainJob } from "../rules/explain-job.js";
import { overlapOf } from "../rules/fire-job.js";
import { historyIn, type JobEvent } from "../rules/job-events.js";
import type { Page, PageRequest, Store } from "../store.js";
import { reaches, type TopicLimit, within } from "../topic-limit.js";
import type { Topics } from "../topics.js";
import type { Transactor } from "../transactor.js";
import { ranWithin } from "./job-writer.js";
import { foundJob, type Jobs, jobsWithin } from "./jobs.js";

/** As many as a schedule leaves unfinished. */
const MAX_UNFINISHED_READ = 1000;

/** Tells what has been done to a job, and what it waits for. It only reads, and takes no lock. */
export class JobHistories {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #jobs: Jobs;
  readonly #topics: Topics;

  constructor({ store, clock }: Transactor, jobs: Jobs, topics: Topics) {
    this.#jobs = jobs;
    this.#store = store;
    this.#clock = clock;
    this.#topics = topics;
  }

  /** Newest first. A page resumes after an event's number. */
  async listEvents(jobId: string, page: PageRequest, limit?: TopicLimit): Promise<Page<JobEvent>> {
    checkId("jobId", jobId);
    const [mark] = await this.#store.readMarks([jobEventsKey(jobId)]);
    const below = Number(page.after ?? Number.POSITIVE_INFINITY);
    const events = within(limit, historyIn(mark).events.toReversed()).filter(({ number }) => number < below);
    return { records: events.slice(0, page.limit), more: events.length > page.limit };
  }

  async explain(id: string, limit?: TopicLimit): Promise<Explanation> {
    checkId("id", id);
    const stored = await this.#jobs.betweenApplies(() => this.#store.readJobs([id]));
    const targets = stored.map(({ definition }) => targetKey(definition.topic));
    const marks = new MarkSet(await this.#store.readMarks([jobEventsKey(id), ranJobKey(id), ...targets]));
    const { events, pausedAtMs } = historyIn(marks.get(jobEventsKey(id)));
    if (stored.length === 0) {
      const [ran, last] = [marks.get(ranJobKey(id)), events.at(-1)];
      if (ran ? ranWithin(limit, ran) : last && reaches(limit, last.topic)) return explainGone(last, ran !== undefined);
    }
    const job = foundJob("id", id, jobsWithin(limit, stored));
    const unfinished = within(limit, await this.#readUnfinished(job));
    const [lastFire] = within(limit, job.lastFire ? await this.#store.readFires([job.lastFire.id]) : []);
    const waiting = unfinished.find(({ state }) => state === "waiting");
    const names = new Set([job.definition.topic, waiting?.topic ?? job.definition.topic]);
    const topics = await this.#topics.describeAll([...names]);
    return explainJob(
      { job, overlap: overlapOf(job, marks), pausedAtMs, unfinished, lastFire, topics },
      this.#clock.nowMs(),
    );
  }

  /** Oldest first. */
  async #readUnfinished({ id: jobId, incarnation, unfinishedFires }: JobRecord): Promise<FireRecord[]> {
    if (unfinishedFires === 0) return [];
    const pages = await Promise.all(
      (["waiting", "delivered"] as const).map((state) =>
        this.#store.listFires({ jobId, state }, { limit: MAX_UNFINISHED_READ }),
      ),
    );
    const fires = pages.flatMap(({ records }) => records);
    return fires
      .filter((fire) => fire.job?.incarnation === incarnation && !isDryRun(fire))
      .sort((a, b) => (a.id < b.id ? -1 : 1));
  }
}
