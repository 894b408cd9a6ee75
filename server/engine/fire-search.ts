import { setImmediate } from "node:timers/promises";
import { errorGroupOf, isErrorGroup } from "../../core/error-group.js";
import { invalid, quote } from "../../core/errors.js";
import { checkOptionalId } from "../../core/limits.js";
import { formatInstant } from "../../core/schedule/instant.js";
import { leastFireIdAt } from "./fire-ids.js";
import { listJobFires } from "./jobs/history-mover.js";
import type { FireRecord } from "./records.js";
import { startOfError } from "./rules/failed-attempts.js";
import { type FireQuery, matcherOf } from "./rules/recovery.js";
import { failedAtMsOf } from "./rules/retention.js";
import { approximateBytes } from "./sizes.js";
import { MAX_READ_BYTES, type Page, type PageRequest, type Store } from "./store.js";
import { reaches, type TopicLimit } from "./topic-limit.js";

// Finds fires by what no index serves. The store lists those that pass its own filter, newest first, and they are
// tested here a slice at a time, with a turn of the event loop between slices. Ids follow the clock, so a span of time
// is a range of ids, and the fires outside it are not read.

const FIRES_PER_SLICE = 512;
const MAX_SEARCHED_SLICES = 20;
const MAX_GROUPED_SLICES = 200;
/** Errors that have nothing in common would otherwise make a group for each fire. */
const MAX_COUNTED_GROUPS = 5000;
const MAX_SHOWN_GROUPS = 100;
const MAX_TOPICS_OF_GROUP = 5;
/** How far an id may be ahead of its fire's time, as after a slow transaction or a small step of the clock. */
const ID_LEAD_MS = 10_000;

/** One read of the store. */
export interface Slice {
  readonly matches: FireRecord[];
  /** Where the next slice starts. Absent on the last. */
  readonly resumeAfter: string | undefined;
}

/** A checked query of one caller. */
export class FireSearch {
  readonly #store: Store;
  readonly #query: FireQuery;
  readonly #limit: TopicLimit | undefined;
  readonly #matches: (fire: FireRecord) => boolean;

  constructor(store: Store, query: FireQuery, limit?: TopicLimit) {
    checkQuery(query);
    if (query.topic !== undefined) limit?.check("topic", query.topic);
    // One topic has an index, which spares sifting the fires of all others.
    const [onlyTopic] = limit?.exact.size === 1 && limit.prefixes.length === 0 ? limit.exact : [];
    this.#store = store;
    this.#query = { ...query, topic: query.topic ?? onlyTopic };
    this.#limit = limit;
    this.#matches = matcherOf(query);
  }

  /** For a fire that the store has listed, and that may have changed since. */
  accepts(fire: FireRecord): boolean {
    return reaches(this.#limit, fire.topic) && this.#matches(fire);
  }

  /** Newest first, among the ids below `after` and from `fromId` on. */
  async *slices(after?: string, fromId?: string, firstSize = FIRES_PER_SLICE): AsyncGenerator<Slice> {
    const { topic, source, jobId, state, startAtMs } = this.#query;
    fromId ??= startAtMs === undefined ? undefined : leastFireIdAt(startAtMs);
    for (let limit = firstSize; ; limit = FIRES_PER_SLICE) {
      const page = await listJobFires(this.#store, { topic, source, jobId, state, fromId }, { limit, after });
      after = page.more ? (page.resumeAfter ?? page.records.at(-1)?.id) : undefined;
      yield { matches: page.records.filter((fire) => this.accepts(fire)), resumeAfter: after };
      if (after === undefined) return;
      await setImmediate();
    }
  }

  /** It reads a bounded number of fires, so the page may be short. Without a search it may hold other topics' fires. */
  async page(request: PageRequest): Promise<Page<FireRecord>> {
    const { topic, source, jobId, state, ...search } = this.#query;
    if (Object.values(search).every((value) => value === undefined)) {
      return listJobFires(this.#store, { topic, source, jobId, state }, request);
    }
    const { limit, after = await this.#idPastEnd() } = request;
    const records: FireRecord[] = [];
    let [reads, bytes] = [0, 0];
    for await (const { matches, resumeAfter } of this.slices(after, undefined, limit + 1)) {
      records.push(...matches);
      if (records.length > limit) return { records: records.slice(0, limit), more: true };
      for (const fire of matches) bytes += approximateBytes(fire);
      const isSpent = ++reads === MAX_SEARCHED_SLICES || bytes > MAX_READ_BYTES;
      if (isSpent && resumeAfter !== undefined) return { records, more: true, resumeAfter };
    }
    return { records, more: false };
  }

  /** For a query of failed fires. */
  async groups(): Promise<FailureGroups> {
    const groups = new Map<string, FailureGroup>();
    let [reads, count, incomplete] = [0, 0, false];
    for await (const { matches, resumeAfter } of this.slices(await this.#idPastEnd())) {
      for (const fire of matches) {
        const failedAtMs = failedAtMsOf(fire);
        if (failedAtMs === undefined) continue;
        addToGroup(groups, fire, failedAtMs);
        count++;
      }
      incomplete = resumeAfter !== undefined;
      if (++reads === MAX_GROUPED_SLICES || groups.size >= MAX_COUNTED_GROUPS) break;
    }
    const largest = [...groups.values()].sort((a, b) => b.count - a.count).slice(0, MAX_SHOWN_GROUPS);
    return { groups: largest, count, incomplete };
  }

  /** An id above those of the fires that were made by the query's end, if there is one to go by. */
  async #idPastEnd(): Promise<string | undefined> {
    const { endAtMs } = this.#query;
    if (endAtMs === undefined) return undefined;
    // Ids never go back. While they are ahead of a clock that was set back, they say nothing of time.
    const [newest] = (await this.#store.listFires({}, { limit: 1 })).records;
    return newest && newest.id < leastFireIdAt(newest.firedAtMs + ID_LEAD_MS)
      ? leastFireIdAt(endAtMs + ID_LEAD_MS)
      : undefined;
  }
}

/** Failed fires for which `errorGroupOf` is the same. `error` and `fireId` are the newest one's. */
export interface FailureGroup {
  readonly errorGroup: string;
  readonly error: string;
  readonly fireId: string;
  readonly topics: string[];
  count: number;
  firstFailedAtMs: number;
  lastFailedAtMs: number;
}

export interface FailureGroups {
  /** The largest first. */
  readonly groups: FailureGroup[];
  readonly count: number;
  /** Older fires were not read. */
  readonly incomplete: boolean;
}

function addToGroup(groups: Map<string, FailureGroup>, { id, topic, error = "" }: FireRecord, atMs: number): void {
  const errorGroup = errorGroupOf(error);
  const group = groups.get(errorGroup) ?? {
    errorGroup,
    error: startOfError(error),
    fireId: id,
    topics: [],
    count: 0,
    firstFailedAtMs: atMs,
    lastFailedAtMs: atMs,
  };
  groups.set(errorGroup, group);
  group.count++;
  group.firstFailedAtMs = Math.min(group.firstFailedAtMs, atMs);
  group.lastFailedAtMs = Math.max(group.lastFailedAtMs, atMs);
  if (group.topics.length < MAX_TOPICS_OF_GROUP && !group.topics.includes(topic)) group.topics.push(topic);
}

function checkQuery(query: FireQuery): void {
  for (const field of ["topic", "source", "jobId", "claimId"] as const) checkOptionalId(field, query[field]);
  const { startAtMs = 0, endAtMs = Number.POSITIVE_INFINITY, errorGroup } = query;
  if (endAtMs < startAtMs) {
    throw invalid(`endAt: ${formatInstant(endAtMs)} is before the start, ${formatInstant(startAtMs)}; swap them`);
  }
  if (errorGroup !== undefined && !isErrorGroup(errorGroup)) {
    throw invalid(`errorGroup: ${quote(errorGroup)} is not the name of a group; take one from the grouped failures`);
  }
}
