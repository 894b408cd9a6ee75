import { controlsIn, TOPIC_SCOPE, topicKey, topicMark } from "../marks.js";
import { type FireRecord, isDryRun, type Mark } from "../records.js";
import { allowanceOf, rewind, spend, type TopicControls } from "../rules/topic-controls.js";
import type { Change, Changes, Transaction } from "../store.js";
import type { Turn } from "./turns.js";

// How a transaction that delivers keeps to the pauses and limits of topics.
//
// It shares the lock that a change of controls takes alone, and then reads the marks of its topics. So a pause waits
// for the deliveries under way, and all later ones see it. A topic without controls has no mark, and costs that one
// read. The mark of a limited topic is also locked, which puts its deliveries on all replicas in one order: each counts
// the fires in flight and reads the rate's log after the one before has committed.

/** The limited topics that a round holds, with their marks. */
export type Limited = ReadonlyMap<string, { readonly before: Mark; readonly controls: TopicControls }>;

/** Sets what each turn is allowed, and keeps `capped`, the topics known to have a `maxInFlight`, up to date. */
export async function allow(
  transaction: Transaction,
  turns: readonly Turn[],
  capped: Set<string>,
  nowMs: number,
): Promise<Limited> {
  const live = turns.filter(({ lane }) => !lane.dryRuns);
  const keys = live.map(({ lane }) => topicKey(lane.topic));
  const [, marks] = await Promise.all([transaction.shareTopicControls(), transaction.readMarks(keys)]);
  const all = new Map(marks.map((mark) => [mark.name, controlsIn(mark)]));
  const limited = new Map<string, { before: Mark; controls: TopicControls }>();
  const unpaused = marks.filter(({ name }) => all.get(name)?.pausedAtMs === undefined);
  for (const before of unpaused.length > 0 ? await transaction.lockMarks(unpaused) : []) {
    limited.set(before.name, { before, controls: rewind(controlsIn(before), nowMs) });
  }
  // Before the count is read, so that each ack which it misses is followed by another round.
  for (const { lane } of live) {
    if (all.get(lane.topic)?.maxInFlight) capped.add(lane.topic);
    else capped.delete(lane.topic);
  }
  const counted = [...limited.keys()].filter((topic) => all.get(topic)?.maxInFlight);
  const inFlight = counted.length > 0 ? await transaction.countDelivered(counted) : undefined;
  for (const turn of live) {
    const { topic } = turn.lane;
    const controls = limited.get(topic)?.controls ?? all.get(topic);
    if (!controls) continue;
    const { count, returnsAtMs } = allowanceOf(controls, inFlight?.get(topic) ?? 0, nowMs);
    turn.allowed = count;
    turn.returnsAtMs = returnsAtMs;
  }
  return limited;
}

/** Logs the deliveries among a round's changes against their topics' rates. */
export function spendAllowances(limited: Limited, changes: Changes, nowMs: number): void {
  if (limited.size === 0) return;
  const counts = new Map<string, number>();
  for (const { after } of changes.fires) {
    if (after?.state === "delivered" && !isDryRun(after)) counts.set(after.topic, (counts.get(after.topic) ?? 0) + 1);
  }
  for (const [topic, { before, controls }] of limited) {
    const after = topicMark(topic, spend(controls, counts.get(topic) ?? 0, nowMs));
    if (after?.value !== before.value) changes.marks.push({ before, after });
  }
}

/** Those among the fires' topics that have a pause or a limit. Call it after `shareTopicControls`. */
export async function readControlled(transaction: Transaction, fires: readonly FireRecord[]): Promise<Set<string>> {
  const topics = new Set<string>();
  for (const { topic } of fires) topics.add(topic);
  return new Set((await transaction.readMarks(Array.from(topics, topicKey))).map(({ name }) => name));
}

/** The topics that may allow more after a commit: their controls have changed, or a fire has left a capped one's flight. */
export function loosenedBy({ fires, marks }: Changes, capped: ReadonlySet<string>): Set<string> {
  const topics = new Set<string>();
  for (const change of marks) {
    const mark = change.before ?? change.after;
    if (mark?.scope === TOPIC_SCOPE && changesControls(change)) topics.add(mark.name);
  }
  for (const { before, after } of capped.size > 0 ? fires : []) {
    if (before?.state !== "delivered" || !capped.has(before.topic)) continue;
    // A rename may take a delivered fire to another topic.
    if (after?.state !== "delivered" || after.topic !== before.topic) topics.add(before.topic);
  }
  return topics;
}

/** False if only the rate's log has changed. */
function changesControls({ before, after }: Change<Mark>): boolean {
  const settingsIn = (mark?: Mark) => mark && JSON.stringify({ ...controlsIn(mark), recent: undefined });
  return settingsIn(before) !== settingsIn(after);
}
