import { isFireId } from "../../engine/fire-ids.js";
import { FIRED_SCOPE, fireAtMsIn } from "../../engine/marks.js";
import type { FireRecord } from "../../engine/records.js";
import type { Change, Changes } from "../../engine/store.js";
import { isInstant } from "../row.js";
import { Counter, encodeTopicCounts, readCounter, readTopicCounts, TopicTallies, topicCountsKey } from "./counters.js";
import {
  type FirePage,
  largeValueKey,
  originEntries,
  positionIn,
  type Slot,
  slotOf,
  stateEntries,
  textsOf,
} from "./fire-page.js";
import { FILLER, firedKey, Space } from "./keys.js";
import { encodePage } from "./page-text.js";
import { groupByPage, type Reader } from "./reader.js";
import { batches, deadlines, jobs, marks, type Table } from "./tables.js";

/** The writes of one commit, gathered apart so that a fault halfway changes nothing. */
export class Draft {
  readonly keys: string[] = [];
  /** Null deletes. */
  readonly values: (string | null)[] = [];
  readonly pages = new Map<string, FirePage>();

  set(key: string, value: string | null): void {
    this.keys.push(key);
    this.values.push(value);
  }

  setPage(pageId: string, page: FirePage): void {
    this.pages.set(pageId, page);
    this.set(Space.page + pageId, page.length > 0 ? encodePage(page) : null);
  }

  moveEntry(before: string | undefined, after: string | undefined): void {
    if (before === after) return;
    if (before !== undefined) this.set(before, null);
    if (after !== undefined) this.set(after, FILLER);
  }

  moveEntries(before: ReadonlySet<string>, after: ReadonlySet<string>): void {
    for (const entry of before) if (!after.has(entry)) this.set(entry, null);
    for (const entry of after) if (!before.has(entry)) this.set(entry, FILLER);
  }
}

export function draftChanges(reader: Reader, changes: Changes): Draft {
  const draft = new Draft();
  draftRecords(draft, reader, deadlines, changes.deadlines);
  draftRecords(draft, reader, jobs, changes.jobs);
  draftRecords(draft, reader, batches, changes.batches);
  draftRecords(draft, reader, marks, changes.marks);
  if (changes.fires.length > 0) draftFires(draft, reader, changes.fires);
  draftFiredBounds(draft, reader, changes);
  return draft;
}

/** Raises the two times past which `haveFired` need not look. */
function draftFiredBounds(draft: Draft, reader: Reader, changes: Changes): void {
  let markedThroughMs = 0;
  for (const { after } of changes.marks) {
    if (after?.scope === FIRED_SCOPE) markedThroughMs = Math.max(markedThroughMs, fireAtMsIn(after.name));
  }
  let firedThroughMs = markedThroughMs;
  for (const { before, after } of changes.fires) {
    if (!before && after?.deadline) firedThroughMs = Math.max(firedThroughMs, after.scheduledAtMs);
  }
  const raise = (counter: string, atMs: number): void => {
    if (atMs > 0 && atMs > readCounter(reader.view, counter)) draft.set(counter, String(atMs));
  };
  raise(Counter.markedThroughMs, markedThroughMs);
  raise(Counter.firedThroughMs, firedThroughMs);
}

function draftRecords<T>(draft: Draft, reader: Reader, table: Table<T>, changes: readonly Change<T>[]): void {
  let growth = 0;
  for (const { before, after } of changes) {
    const record = after ?? before;
    if (!record) continue;
    const key = table.key(record);
    draft.set(key, after ? table.encode(after) : null);
    draftTimeEntry(draft, table, key, before, after);
    draft.moveEntry(before && table.listEntry?.(before, key), after && table.listEntry?.(after, key));
    growth += (after ? 1 : 0) - (before ? 1 : 0);
  }
  if (table.counter && growth !== 0) draft.set(table.counter, String(readCounter(reader.view, table.counter) + growth));
}

function draftTimeEntry<T>(draft: Draft, table: Table<T>, key: string, before?: T, after?: T): void {
  const [from, to] = [before && table.timeEntry(before, key), after && table.timeEntry(after, key)];
  if (from && from !== to) draft.set(from, null);
  if (!to || !after) return;
  const topic = table.topic?.(after);
  if (from !== to || topic !== (before && table.topic?.(before))) draft.set(to, topic || FILLER);
}

function idOf({ before, after }: Change<FireRecord>): string {
  return (after ?? before)?.id ?? "";
}

function draftFires(draft: Draft, reader: Reader, changes: readonly Change<FireRecord>[]): void {
  const tallies = new TopicTallies();
  for (const [pageId, changesOfPage] of groupByPage(changes, idOf)) {
    const oldPage = reader.page(pageId);
    const page = [...oldPage];
    let membersChanged = false;
    for (const change of changesOfPage) {
      const id = idOf(change);
      const at = positionIn(page, id);
      const old = page[at]?.fire.id === id ? page[at] : undefined;
      const slot = change.after && slotOf(checkTimes(change.after));
      if (old) tallies.add(old.fire, -1);
      if (slot) tallies.add(slot.fire, 1);
      if (old?.largeBytes || slot?.largeBytes) draftLargeValues(draft, change, old, slot);
      if (old && slot) {
        page[at] = slot;
        membersChanged ||= old.fire.job?.id !== slot.fire.job?.id || old.fire.topic !== slot.fire.topic;
      } else if (slot) {
        if (!isFireId(id)) throw new RangeError(`Cannot store a fire under the id ${id}`);
        page.splice(at, 0, slot);
        draftFired(draft, slot.fire, id);
        membersChanged = true;
      } else if (old) {
        page.splice(at, 1);
        draftFired(draft, old.fire, null);
        membersChanged = true;
      }
    }
    draft.setPage(pageId, page);
    draft.moveEntries(stateEntries(pageId, oldPage), stateEntries(pageId, page));
    if (membersChanged) draft.moveEntries(originEntries(pageId, oldPage), originEntries(pageId, page));
  }
  draftTopicCounts(draft, reader, tallies);
}

/** Only a page's earliest times go into keys, but any other that is wrong would make its fire unreadable. */
function checkTimes(fire: FireRecord): FireRecord {
  if (isInstant(fire.scheduledAtMs) && isInstant(fire.wakeAtMs ?? 0) && isInstant(fire.finishedAtMs ?? 0)) return fire;
  throw new RangeError(`Cannot store fire ${fire.id}: its times must be whole milliseconds since 1970`);
}

function draftFired(draft: Draft, { deadline, scheduledAtMs }: FireRecord, value: string | null): void {
  if (deadline) draft.set(firedKey(scheduledAtMs, deadline.source, deadline.claimId), value);
}

function draftLargeValues(draft: Draft, change: Change<FireRecord>, old?: Slot, slot?: Slot): void {
  const before = change.before ? textsOf(change.before) : [];
  const after = change.after ? textsOf(change.after) : [];
  for (let position = 0; position < Math.max(before.length, after.length); position++) {
    const key = largeValueKey(idOf(change), position);
    const wasLarge = Boolean(old?.largeBytes?.[position]);
    if (slot?.largeBytes?.[position]) {
      if (!wasLarge || before[position] !== after[position]) draft.set(key, after[position] as string);
    } else if (wasLarge) {
      draft.set(key, null);
    }
  }
}

function draftTopicCounts(draft: Draft, reader: Reader, tallies: TopicTallies): void {
  for (const tally of tallies.withTotal()) {
    if (!tally.waiting && !tally.delivered && !tally.failed) continue;
    const key = topicCountsKey(tally.topic);
    const stored = readTopicCounts(reader.view, key, reader.damaged);
    tally.waiting += stored?.waiting ?? 0;
    tally.delivered += stored?.delivered ?? 0;
    tally.failed += stored?.failed ?? 0;
    draft.set(key, encodeTopicCounts(tally));
  }
}
