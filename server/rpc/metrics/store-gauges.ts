import { Gauge, type Registry } from "prom-client";
import { type Counts, sumFireCounts } from "../../engine/store.js";
import { readPausedTopics } from "../../engine/topics.js";
import type { Transactor } from "../../engine/transactor.js";
import { MAX_TOPIC_LABELS, OTHER_TOPICS, type TopicLabels } from "./topic-labels.js";

/** Well inside Prometheus's default of ten seconds for a scrape. */
const READ_LIMIT_MS = 2000;
const STATES = ["waiting", "delivered", "failed"] as const;

interface Reading {
  readonly counts: Counts;
  readonly oldestAgeMs: number;
  readonly pausedTopics: readonly string[];
}

/** What a scrape reads from the store. While that fails, these have no value rather than an old one. */
export class StoreGauges {
  readonly #labels: TopicLabels;
  readonly #onError: (error: unknown) => void;
  readonly #gauges: Record<"deadlines" | "jobs" | "unreadable" | "oldest" | "fires" | "paused", Gauge>;
  #reading: Promise<Reading | undefined> | undefined;

  constructor(registry: Registry, labels: TopicLabels, onError: (error: unknown) => void) {
    this.#labels = labels;
    this.#onError = onError;
    const gauge = (name: string, help: string, labelNames: string[] = []) =>
      new Gauge({ name, help, labelNames, registers: [registry] });
    this.#gauges = {
      deadlines: gauge("tocsin_pending_deadlines", "Deadlines that have not fired yet."),
      jobs: gauge("tocsin_jobs", "Stored jobs, paused ones included."),
      unreadable: gauge("tocsin_unreadable_records", "Records that could not be decoded and were set aside."),
      oldest: gauge(
        "tocsin_oldest_unfinished_fire_age_seconds",
        "The age of the oldest unacknowledged fire that no pause holds back, or 0.",
      ),
      fires: gauge("tocsin_fires", "Stored fires that are waiting, delivered or failed.", ["topic", "state"]),
      paused: gauge("tocsin_topic_paused", "1 if the topic is paused, else 0.", ["topic"]),
    };
    this.#show(undefined);
  }

  async refresh(transactor: Transactor): Promise<void> {
    // Scrapes share a read, so that they do not pile up on a database that hangs.
    this.#reading ??= this.#read(transactor).finally(() => {
      this.#reading = undefined;
    });
    let limit: NodeJS.Timeout | undefined;
    const tooLate = new Promise<undefined>((resolve) => {
      limit = setTimeout(() => resolve(undefined), READ_LIMIT_MS);
    });
    this.#show(await Promise.race([this.#reading, tooLate]));
    clearTimeout(limit);
  }

  async #read({ store, clock }: Transactor): Promise<Reading | undefined> {
    try {
      // Enough topics to use up the labels, and to show that there are others.
      const page = { limit: 2 * MAX_TOPIC_LABELS };
      const [first, pausedTopics] = await Promise.all([store.readCounts(page), readPausedTopics(store)]);
      for (const { topic } of first.topics) this.#labels.of(topic);
      const counts = first.topics.length < page.limit ? first : await store.readCounts(this.#labels.all);
      const hasUnfinished = counts.fires.waiting + counts.fires.delivered > 0;
      const firedAtMs = hasUnfinished ? await store.readOldestUnfinished(pausedTopics) : undefined;
      return {
        counts,
        pausedTopics,
        oldestAgeMs: firedAtMs === undefined ? 0 : Math.max(0, clock.nowMs() - firedAtMs),
      };
    } catch (error) {
      this.#onError(error);
      return undefined;
    }
  }

  #show(reading: Reading | undefined): void {
    const { deadlines, jobs, unreadable, oldest, fires, paused } = this.#gauges;
    fires.reset();
    paused.reset();
    if (!reading) {
      for (const gauge of [deadlines, jobs, unreadable, oldest]) gauge.remove();
      return;
    }
    const { counts, oldestAgeMs } = reading;
    deadlines.set(counts.deadlines);
    jobs.set(counts.jobs);
    unreadable.set(counts.unreadableRecords);
    oldest.set(oldestAgeMs / 1000);
    for (const topic of this.#labels.all) for (const state of STATES) fires.set({ topic, state }, 0);
    for (const ofTopic of counts.topics) {
      const topic = this.#labels.of(ofTopic.topic);
      for (const state of STATES) fires.inc({ topic, state }, ofTopic[state]);
    }
    // The topics that were not read have no label of their own.
    const read = sumFireCounts(counts.topics);
    for (const state of STATES) {
      if (counts.fires[state] > read[state])
        fires.inc({ topic: OTHER_TOPICS, state }, counts.fires[state] - read[state]);
    }
    for (const topic of this.#labels.all) paused.set({ topic }, 0);
    for (const topic of reading.pausedTopics) paused.set({ topic: this.#labels.of(topic) }, 1);
  }
}
