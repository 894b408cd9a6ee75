import { quote } from "../../core/errors.js";
import { type FireRecord, isDryRun, isUnfinished, type JobRecord } from "../engine/records.js";
import { type Counts, type FireCounts, sumFireCounts, type TopicCounts } from "../engine/store.js";

const MAX_LISTED = 100;
const STATES = ["waiting", "delivered", "failed"] as const;

export const REBUILD_REMEDY =
  'Restore a backup into a new store. Without one from before the damage, start this store, run "tocsin backup" and ' +
  "restore that: it keeps every record that can be read, and makes the indexes and counts afresh.";

/** What a check of either store finds. It counts every problem, and keeps the first hundred. */
export class CheckReport {
  /** As stored. Absent if the files are too damaged to tell. */
  formatVersion: number | undefined;
  readonly records = { deadlines: 0, jobs: 0, batches: 0, marks: 0, fires: 0 };
  /** Records that a server found unreadable, and has dealt with. */
  setAside = 0;
  problemCount = 0;
  readonly problems: string[] = [];
  readonly remedies: string[] = [];

  add(problem: string, remedy = REBUILD_REMEDY): void {
    if (++this.problemCount <= MAX_LISTED) this.problems.push(problem);
    if (!this.remedies.includes(remedy)) this.remedies.push(remedy);
  }

  /** Once `records` is complete. `topics` is what the fires add up to. */
  compareCounts(stored: Counts, topics: ReadonlyMap<string, TopicCounts>): void {
    this.setAside = stored.unreadableRecords;
    this.#compare("deadlines", stored.deadlines, this.records.deadlines);
    this.#compare("jobs", stored.jobs, this.records.jobs);
    const storedTopics = new Map(stored.topics.map((counts) => [counts.topic, counts]));
    for (const topic of new Set([...storedTopics.keys(), ...topics.keys()])) {
      for (const state of STATES) {
        const name = `${state} fires of topic ${quote(topic)}`;
        this.#compare(name, storedTopics.get(topic)?.[state] ?? 0, topics.get(topic)?.[state] ?? 0);
      }
    }
  }

  compareTotals(stored: FireCounts, topics: ReadonlyMap<string, TopicCounts>): void {
    const found = sumFireCounts(topics.values());
    for (const state of STATES) this.#compare(`all ${state} fires`, stored[state], found[state]);
  }

  compareUnfinished(job: JobRecord, found: number): void {
    this.#compare(`unfinished fires of job ${quote(job.id)}`, job.unfinishedFires, found);
  }

  #compare(name: string, stored: number, found: number): void {
    if (stored !== found) this.add(`the count of ${name} is ${stored}, but the store holds ${found}`);
  }
}

/** Whether the fire is one of the job's `unfinishedFires`. */
export function countsAsUnfinished(fire: FireRecord, job: JobRecord): boolean {
  return fire.job?.id === job.id && fire.job.incarnation === job.incarnation && isUnfinished(fire) && !isDryRun(fire);
}
