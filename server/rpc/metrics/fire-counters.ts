import { Counter, type Registry } from "prom-client";
import { type FireRecord, isDryRun, latenessMsOf } from "../../engine/records.js";
import type { Changes } from "../../engine/store.js";
import { Lateness } from "./lateness.js";
import type { TopicLabels } from "./topic-labels.js";

const COUNTERS = {
  made: ["tocsin_fires_made_total", "Fires made, skipped ones included."],
  deliveries: ["tocsin_deliveries_total", "Fires given to a subscriber, on any attempt."],
  redeliveries: ["tocsin_redeliveries_total", "Deliveries on an attempt after the first."],
  failedAttempts: ["tocsin_attempts_failed_total", "Deliveries that ended in an error, a timeout or a closed stream."],
  done: ["tocsin_fires_done_total", "Fires acknowledged as a success."],
  failed: ["tocsin_fires_failed_total", "Fires that ran out of attempts or got a permanent error."],
  skipped: [
    "tocsin_fires_skipped_total",
    "Fires dropped by a rate limit, a job's policy or its deletion, or discarded.",
  ],
  recovered: ["tocsin_fires_recovered_total", "Failed fires that were offered again."],
} as const;

type Tally = Record<keyof typeof COUNTERS, number>;

/**
 * Counts what happens to fires in plain numbers, which reach prom-client only at a scrape. Prometheus sees no rise in a
 * series that is born above zero, so a topic's counters exist as soon as the topic is known, which is before it fires.
 */
export class FireCounters {
  readonly #labels: TopicLabels;
  readonly #lateness: Lateness;
  readonly #tallies = new Map<string, Tally>();

  constructor(registry: Registry, labels: TopicLabels) {
    this.#labels = labels;
    this.#lateness = new Lateness(registry);
    for (const [key, [name, help]] of Object.entries(COUNTERS)) {
      const collect = (): void => {
        counter.reset();
        for (const topic of labels.all) counter.inc({ topic }, this.#tallies.get(topic)?.[key as keyof Tally] ?? 0);
      };
      const counter = new Counter({ name, help, labelNames: ["topic"], registers: [registry], collect });
    }
  }

  count({ deadlines, jobs, fires }: Changes): void {
    for (const { after } of deadlines) if (after) this.#labels.of(after.topic);
    for (const { after } of jobs) if (after) this.#labels.of(after.definition.topic);
    let topic: string | undefined;
    let tally: Tally | undefined;
    for (const { before, after } of fires) {
      if (!after || after.state === before?.state || isDryRun(after)) continue;
      if (!tally || after.topic !== topic) {
        topic = after.topic;
        tally = this.#tallyOf(topic);
      }
      if (!before) {
        tally.made++;
        this.#observeLateness(after);
      } else if (before.state === "delivered" && after.state !== "done" && after.handBacks === before.handBacks) {
        tally.failedAttempts++;
      }
      if (after.state === "delivered") {
        tally.deliveries++;
        if (after.attempt > 1) tally.redeliveries++;
      } else if (after.state !== "waiting") tally[after.state]++;
      else if (before?.state === "failed") tally.recovered++;
    }
  }

  #observeLateness(fire: FireRecord): void {
    const latenessMs = latenessMsOf(fire);
    if (latenessMs !== undefined) this.#lateness.observe(latenessMs);
  }

  #tallyOf(topic: string): Tally {
    const label = this.#labels.of(topic);
    let tally = this.#tallies.get(label);
    if (!tally) {
      tally = {
        made: 0,
        deliveries: 0,
        redeliveries: 0,
        failedAttempts: 0,
        done: 0,
        failed: 0,
        skipped: 0,
        recovered: 0,
      };
      this.#tallies.set(label, tally);
    }
    return tally;
  }
}
