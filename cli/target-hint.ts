import type { TocsinClient } from "../client/index.js";
import { quote } from "../core/errors.js";
import { TARGET_TOPIC_PREFIX } from "../core/targets.js";
import type { Call } from "./connection.js";
import { remark } from "./terminal.js";

/**
 * For a topic on which a command found no fires. A target's bare name is a valid topic too, so without this remark a
 * pause of "mail" looks as if it had stopped the target "mail".
 */
export async function remarkIfTargetMeant(topic: string | undefined, client: TocsinClient, call: Call): Promise<void> {
  if (!topic) return;
  const meant = TARGET_TOPIC_PREFIX + topic;
  // The command has done its work by now, and must not fail for want of a hint.
  const { topics } = await client.fires.listTopics({ pageSize: 1000 }, call).catch(() => ({ topics: [] }));
  if (topics.some((listed) => listed.topic === meant)) {
    remark(`Did you mean ${quote(meant)}? That is the topic of the target ${quote(topic)}.`);
  }
}
