import { isTargetTopic } from "../../../core/targets.js";
import type { FireRecord } from "../../engine/records.js";
import {
  type LanePage,
  MAX_TOPICS_READ,
  type Page,
  type PageRequest,
  type Queue,
  type TopicBacklog,
} from "../../engine/store.js";
import { readTopicCounts, topicCountsAfter, topicCountsKey } from "./counters.js";
import { waitingPrefixOf } from "./fire-page.js";
import {
  END,
  lanesPrefix,
  offerablePrefix,
  PAGE_ID_LENGTH,
  POSTPONED_PREFIX,
  pageIdIn,
  postponedPrefix,
  prefixOf,
  Space,
  unescapeText,
} from "./keys.js";
import type { Reader } from "./reader.js";
import { scan, under, type View } from "./view.js";

const KEYS_PER_SEEK = 256;
/** Sorting so many takes a few milliseconds. The last seek may add some. */
const LANES_PER_ANSWER = 4096;
/** How far the oldest waiting fires are walked for one that is not on a paused topic. */
const MAX_PAGES_WALKED = 64;

export async function listTopics({ view }: Reader, { limit, after }: PageRequest): Promise<Page<string>> {
  const keys = await view.keys(topicCountsAfter(after), limit + 1);
  return { records: keys.slice(0, limit).map((key) => unescapeText(key.slice(1))), more: keys.length > limit };
}

export async function readTopics(reader: Reader, topics: readonly string[]): Promise<TopicBacklog[]> {
  const backlogs: TopicBacklog[] = [];
  for (const topic of topics) {
    const {
      waiting = 0,
      delivered = 0,
      failed = 0,
    } = readTopicCounts(reader.view, topicCountsKey(topic), reader.damaged) ?? {};
    const prefixes =
      waiting > 0 ? [offerablePrefix(false, topic), offerablePrefix(true, topic), postponedPrefix(topic)] : [];
    const oldest = oldestOf(await Promise.all(prefixes.map((prefix) => firstWaitingUnder(reader, prefix))));
    backlogs.push({ topic, waiting, delivered, failed, oldestWaitingAtMs: oldest?.firedAtMs });
  }
  return backlogs;
}

export async function readFirstOfferable(reader: Reader, topics: readonly string[]): Promise<FireRecord[]> {
  const firsts = await Promise.all(topics.map((topic) => firstWaitingUnder(reader, offerablePrefix(false, topic))));
  return firsts.filter((fire) => fire !== undefined);
}

/**
 * All topics are paged by name, and dry runs, which are few, come in the first answer. Each answer is in the order of the
 * lanes' oldest fires: lanes that share a page of fires are then served together, in one write of that page.
 */
export async function listLanes({ view }: Reader, { topics, dryRuns }: Queue, after?: string): Promise<LanePage> {
  const firstsOf = async (dry: boolean, enough?: number, from?: string) => {
    const prefixes = topics.length === 0 ? [lanesPrefix(dry)] : topics.map((topic) => offerablePrefix(dry, topic));
    return (await Promise.all(prefixes.map((prefix) => firstOfEachTopic(view, prefix, enough, from)))).flat();
  };
  const [live, dry] = await Promise.all([
    firstsOf(false, LANES_PER_ANSWER, after === undefined ? undefined : offerablePrefix(false, after) + END),
    dryRuns && after === undefined ? firstsOf(true) : [],
  ]);
  const lanes = byPage(live.concat(dry)).map((entry) => ({
    topic: topicIn(entry),
    dryRuns: entry.startsWith(lanesPrefix(true)),
  }));
  return {
    lanes: topics.length === 0 ? lanes.filter(({ topic }) => !isTargetTopic(topic)) : lanes,
    resumeAfter: live.length < LANES_PER_ANSWER ? undefined : topicIn(live.at(-1) as string),
  };
}

/** The waiting fire with the least id, but for those of some topics. */
export async function oldestWaitingOutside(reader: Reader, topics: readonly string[]): Promise<FireRecord | undefined> {
  const excepted = new Set(topics);
  const pages = await reader.view.keys(under(prefixOf(Space.byState, "waiting")), MAX_PAGES_WALKED);
  for (const entry of pages) {
    const slot = reader.page(pageIdIn(entry)).find(({ fire }) => fire.state === "waiting" && !excepted.has(fire.topic));
    if (slot) return slot.fire;
  }
  if (pages.length < MAX_PAGES_WALKED) return undefined;
  const kinds = [lanesPrefix(false), lanesPrefix(true), POSTPONED_PREFIX];
  const firsts = await Promise.all(
    kinds.map((prefix) => firstOfEachTopic(reader.view, prefix, MAX_TOPICS_READ + topics.length)),
  );
  const entries = firsts.flat().filter((entry) => !excepted.has(topicIn(entry)));
  // The fires of a page were made at the same time, so any of the first page's will do.
  const [first] = byPage(entries);
  return first === undefined ? undefined : firstWaitingUnder(reader, first.slice(0, -PAGE_ID_LENGTH));
}

/** Of the index of waiting fires, the first entry for each topic and kind. It seeks past the rest of a long backlog. */
async function firstOfEachTopic(
  view: View,
  prefix: string,
  enough = Number.POSITIVE_INFINITY,
  from = prefix,
): Promise<string[]> {
  const firsts: string[] = [];
  for (let gte = from, last = ""; ; gte = last + END) {
    const entries = await view.keys({ gte, lt: prefix + END }, KEYS_PER_SEEK);
    for (const entry of entries) {
      const own = entry.slice(0, -PAGE_ID_LENGTH);
      if (own !== last) firsts.push(entry);
      last = own;
    }
    if (entries.length < KEYS_PER_SEEK || firsts.length >= enough) return firsts;
  }
}

function byPage(entries: readonly string[]): string[] {
  return entries
    .map((entry) => pageIdIn(entry) + entry)
    .sort()
    .map((text) => text.slice(PAGE_ID_LENGTH));
}

function topicIn(entry: string): string {
  return unescapeText(entry.slice(lanesPrefix(false).length, -PAGE_ID_LENGTH - 1));
}

export function oldestOf(fires: readonly (FireRecord | undefined)[]): FireRecord | undefined {
  return fires.reduce((oldest, fire) => (fire && (!oldest || fire.id < oldest.id) ? fire : oldest), undefined);
}

async function firstWaitingUnder(reader: Reader, prefix: string): Promise<FireRecord | undefined> {
  for await (const entries of scan(reader.view, under(prefix), 1)) {
    for (const entry of entries) {
      const slot = reader.page(pageIdIn(entry)).find(({ fire }) => waitingPrefixOf(fire) === prefix);
      if (slot) return slot.fire;
      reader.damaged.add(entry);
    }
  }
  return undefined;
}
