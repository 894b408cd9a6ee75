import { isUntouched } from "../records.js";
import { type Backlog, isAlert, type Sighting, waitOf } from "../rules/alert.js";
import type { AlertSettings } from "../settings.js";
import { MAX_TOPICS_READ, type TopicCounts } from "../store.js";
import { readPausedTopics } from "../topics.js";
import type { Transactor } from "../transactor.js";

const TOPICS_PER_READ = 100;

/**
 * Looks at the first fire in each topic's queue. A fire in a backoff, or one whose spread retry lies ahead, is in no
 * queue: it waits because it was told to. What one look found is remembered for the next, and only in this process.
 *
 * Of very many topics, each look takes the next page, and those that earlier looks found worth watching.
 */
export class Backlogs {
  readonly #transactor: Transactor;
  readonly #settings: AlertSettings;
  #sightings = new Map<string, Sighting>();
  /** The topics that the next look includes, whatever its page. */
  #watched: string[] = [];
  /** Where that page begins. */
  #after: string | undefined;

  constructor(transactor: Transactor, settings: AlertSettings) {
    this.#transactor = transactor;
    this.#settings = settings;
  }

  async look(): Promise<Backlog[]> {
    const { store, clock } = this.#transactor;
    const counts = (await this.#readCounts()).filter(({ waiting }) => waiting > 0);
    const pausedTopics = new Set(counts.length > 0 ? await readPausedTopics(store) : []);
    const backlogs: Backlog[] = [];
    const sightings = new Map<string, Sighting>();
    for (let start = 0; start < counts.length; start += TOPICS_PER_READ) {
      const waiting = new Map(counts.slice(start, start + TOPICS_PER_READ).map((one) => [one.topic, one.waiting]));
      const topics = [...waiting.keys()];
      for (const first of await store.readFirstOfferable(topics)) {
        if (isAlert(first, this.#settings.topic)) continue;
        const { topic } = first;
        const [before, paused, nowMs] = [this.#sightings.get(topic), pausedTopics.has(topic), clock.nowMs()];
        const sighting: Sighting = {
          paused,
          retriesSinceMs: isUntouched(first) ? undefined : (before?.retriesSinceMs ?? nowMs),
          resumedAtMs: before?.paused && !paused ? nowMs : before?.resumedAtMs,
        };
        sightings.set(topic, sighting);
        const wait = waitOf(first, sighting, this.#settings.afterMs);
        backlogs.push({ topic, waiting: waiting.get(topic) as number, paused, ...wait });
      }
    }
    this.#sightings = sightings;
    // Those that are overdue first, and the retries among the others, whose wait is counted from their first sighting.
    const soonest = backlogs.toSorted((a, b) => a.overdueAtMs - b.overdueAtMs).map(({ topic }) => topic);
    const retries = soonest.filter((topic) => sightings.get(topic)?.retriesSinceMs !== undefined);
    this.#watched = [...soonest.slice(0, MAX_TOPICS_READ / 2), ...retries.slice(0, MAX_TOPICS_READ / 2)];
    return backlogs;
  }

  async #readCounts(): Promise<readonly TopicCounts[]> {
    const { store } = this.#transactor;
    const after = this.#after;
    const { topics } = await store.readCounts({ limit: MAX_TOPICS_READ, after });
    this.#after = topics[MAX_TOPICS_READ - 1]?.topic;
    if (after === undefined && this.#after === undefined) return topics;
    const others = new Set(this.#watched);
    for (const { topic } of topics) others.delete(topic);
    return [...topics, ...(await store.readCounts([...others])).topics];
  }
}
