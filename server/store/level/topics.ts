import type { FireRecord } from "../../engine/records.js";
import type { Page, PageRequest, TopicBacklog } from "../../engine/store.js";
import { readTopicCounts, topicCountsKey } from "./counters.js";
import { waitingPrefixOf } from "./fire-page.js";
import { END, offerablePrefix, pageIdIn, postponedPrefix, Space, successor, unescapeText } from "./keys.js";
import type { Reader } from "./reader.js";
import { scan, under } from "./view.js";

export async function listTopics({ view }: Reader, { limit, after }: PageRequest): Promise<Page<string>> {
  const gte = after === undefined ? Space.topicCounts : successor(topicCountsKey(after));
  const keys = await view.keys({ gte, lt: Space.topicCounts + END }, limit + 1);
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
