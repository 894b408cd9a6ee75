import { isUntouched } from "../records.js";
import { type Backlog, isAlert, type Sighting, waitOf } from "../rules/alert.js";
import type { AlertSettings } from "../settings.js";
import { readPausedTopics } from "../topics.js";
import type { Transactor } from "../transactor.js";

const TOPICS_PER_READ = 100;

/**
 * Looks at the first fire in each topic's queue. A fire in a backoff, or one whose spread retry lies ahead, is in no
 * queue: it waits because it was told to. What one look found is remembered for the next, and only in this process.
 */
export class Backlogs {
  readonly #transactor: Transactor;
  readonly #settings: AlertSettings;
  #sightings = new Map<string, Sighting>();

  constructor(transactor: Transactor, settings: AlertSettings) {
    this.#transactor = transactor;
    this.#settings = settings;
  }

  async look(): Promise<Backlog[]> {
    const { store, clock } = this.#transactor;
    const counts = (await store.readCounts()).topics.filter(({ waiting }) => waiting > 0);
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
    return backlogs;
  }
}
