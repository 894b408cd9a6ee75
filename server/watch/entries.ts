import { MAX_CLAIMS_PER_ARM } from "../../core/limits.js";
import type { Logger } from "../../core/logger.js";
import type { Engine } from "../engine/engine.js";
import { type EntryFile, isTooYoungToStamp, type Problem, type Reading, readEntry, stampOf } from "./entry-file.js";
import type { Holdings } from "./holdings.js";
import { mapConcurrently } from "./map-concurrently.js";

const FILES_PER_BATCH = 250;
const BYTES_PER_BATCH = 8 * 1024 * 1024;

/** What was last made of a name's file. */
interface Entry {
  /** Absent while the file has to be read again to be sure of it. */
  stamp?: string | undefined;
  /** Of the reading that is armed. */
  digest?: string | undefined;
  /** As last logged. */
  problem?: string | undefined;
}

type ReadFile = EntryFile & Reading;

/** Reads and arms a folder's files in batches, and remembers enough to do and to log nothing twice. */
export class Entries {
  readonly #entries = new Map<string, Entry>();
  readonly #engine: Engine;
  readonly #topic: string | undefined;
  readonly #logger: Logger;
  readonly #expectsOtherFiles: () => boolean;

  constructor(engine: Engine, topic: string | undefined, logger: Logger, expectsOtherFiles: () => boolean) {
    this.#engine = engine;
    this.#topic = topic;
    this.#logger = logger;
    this.#expectsOtherFiles = expectsOtherFiles;
  }

  isCurrent({ name, stats }: EntryFile): boolean {
    return this.#entries.get(name)?.stamp === stampOf(stats);
  }

  hasArmedAny(): boolean {
    for (const { digest } of this.#entries.values()) if (digest !== undefined) return true;
    return false;
  }

  forget(name: string): void {
    this.#entries.delete(name);
  }

  refuse(name: string, { path, problem, isOtherKind }: Problem, stamp?: string): void {
    const entry = this.#entries.get(name);
    const level = isOtherKind && entry?.digest === undefined && this.#expectsOtherFiles() ? "info" : "warn";
    if (entry?.problem !== problem) this.#logger[level]({ file: path, cause: problem }, "passed over a file");
    this.#entries.set(name, { stamp, digest: entry?.digest, problem });
  }

  /** Oldest first, so that of two files that speak of one claim the newer wins, at each start as when they came. */
  async arm(files: EntryFile[], holdings: Holdings, device: string, signal: AbortSignal): Promise<void> {
    files.sort((a, b) => a.stats.mtimeMs - b.stats.mtimeMs || (a.name < b.name ? -1 : 1));
    for (const batch of batchesOf(files, ({ stats }) => stats.size, BYTES_PER_BATCH)) {
      signal.throwIfAborted();
      const stamps = batch.map(({ stats }) => (isTooYoungToStamp(stats) ? undefined : stampOf(stats)));
      const readings = await mapConcurrently(batch, (file) => readEntry(file, this.#topic));
      const changed: ReadFile[] = [];
      const outcomes = new Map<string, Entry>();
      for (const [index, file] of batch.entries()) {
        const reading = readings[index];
        if (reading === undefined) continue;
        if ("problem" in reading) {
          this.refuse(file.name, reading, reading.mayPass ? undefined : stamps[index]);
          continue;
        }
        const digest = `${device}:${reading.digest}`;
        if (digest !== this.#entries.get(file.name)?.digest) changed.push({ ...file, ...reading });
        outcomes.set(file.name, { stamp: stamps[index], digest });
      }
      // Should the store fail part way, what is armed from these is unknown.
      for (const { name } of changed) this.forget(name);
      for (const group of batchesOf(changed, ({ bundle }) => bundle.claims.length, MAX_CLAIMS_PER_ARM)) {
        await this.#armGroup(group, holdings, device);
      }
      for (const [name, entry] of outcomes) this.#entries.set(name, entry);
    }
  }

  async #armGroup(files: readonly ReadFile[], holdings: Holdings, device: string): Promise<void> {
    await holdings.hold(files.map(({ name, isRun, bundle }) => ({ name, source: bundle.source, isRun, device })));
    const bundles = files.map(({ bundle }) => bundle);
    const report = await this.#engine.deadlines.arm({ bundles, topic: this.#topic, watchId: holdings.watchId });
    let outcomesRead = 0;
    let skipsRead = 0;
    for (const { path, bundle } of files) {
      const outcomes = report.outcomes.slice(outcomesRead, outcomesRead + bundle.claims.length);
      const skipCount = outcomes.filter((outcome) => outcome === "skipped").length;
      const faults = report.skipped
        .slice(skipsRead, skipsRead + skipCount)
        .filter(({ reason }) => reason === "invalid");
      outcomesRead += outcomes.length;
      skipsRead += skipCount;
      const [first] = faults;
      if (!first) continue;
      const fields = { file: path, count: faults.length, claimId: first.claimId, cause: first.message };
      this.#logger.warn(fields, "passed over invalid claims");
    }
  }
}

/** An item that alone outweighs the limit is a batch of its own. */
function* batchesOf<T>(items: readonly T[], weigh: (item: T) => number, maxWeight: number): Generator<T[]> {
  let batch: T[] = [];
  let weight = 0;
  for (const item of items) {
    if (batch.length === FILES_PER_BATCH || (batch.length > 0 && weight + weigh(item) > maxWeight)) {
      yield batch;
      batch = [];
      weight = 0;
    }
    batch.push(item);
    weight += weigh(item);
  }
  if (batch.length > 0) yield batch;
}
