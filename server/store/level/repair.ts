import type { Logger } from "../../../core/logger.js";
import { Counter, encodeTopicCounts, readCounter, TopicTallies, topicCountsKey } from "./counters.js";
import { Draft } from "./draft.js";
import { allEntries, type FirePage, findSlot, type Slot } from "./fire-page.js";
import { FILLER, pageIdIn, prefixOf, SEPARATOR, Space, timeKey } from "./keys.js";
import { decodePage, fullLine } from "./page-text.js";
import { Reader } from "./reader.js";
import { batches, decodeAt, type Table, tableOf } from "./tables.js";
import { reasonOf, scan, under, type View } from "./view.js";

/**
 * Drafts the repair of keys that a reader found damaged. Each is judged again, since the reader may have
 * seen an older state. An unreadable record does not say which index entries it had, so those are
 * removed as they are met.
 */
export async function draftRepair(view: View, keys: Iterable<string>, logger: Logger): Promise<Draft> {
  const repair = new Repair(view, logger);
  for (const key of keys) await repair.mend(key);
  return repair.finish();
}

class Repair {
  readonly #view: View;
  readonly #reader: Reader;
  readonly #logger: Logger;
  readonly #draft = new Draft();
  readonly #counters = new Map<string, number>();
  #recountTopics = false;

  constructor(view: View, logger: Logger) {
    this.#view = view;
    this.#reader = new Reader(view);
    this.#logger = logger;
  }

  async mend(key: string): Promise<void> {
    const text = this.#view.get(key);
    if (text === undefined) return;
    const table = tableOf(key);
    if (table) this.#mendRecord(table, key, text);
    else if (key[0] === Space.page) await this.#mendPage(key, text);
    else if (key[0] === Space.topicCounts) this.#recountTopics = true;
    else if (!this.#isBacked(key, text)) this.#draft.set(key, null);
  }

  async finish(): Promise<Draft> {
    for (const [key, value] of this.#counters) this.#draft.set(key, String(value));
    if (this.#recountTopics) await this.#recount();
    return this.#draft;
  }

  #mendRecord(table: Table<unknown>, key: string, text: string): void {
    try {
      decodeAt(table, key, text);
    } catch (error) {
      this.#setAside(key, text, reasonOf(error));
      this.#draft.set(key, null);
      if (table.counter) this.#count(table.counter, -1);
    }
  }

  async #mendPage(key: string, text: string): Promise<void> {
    const pageId = key.slice(1);
    const { page, unreadable } = decodePage(pageId, text);
    const kept: Slot[] = [];
    for (const slot of page) {
      if (this.#reader.fire(slot)) kept.push(slot);
      else unreadable.push({ line: fullLine(slot), reason: "its payload, result or error is missing or cut short" });
    }
    if (unreadable.length === 0) return;
    for (const { line, reason } of unreadable) this.#setAside(key, line, reason);
    for await (const valueKeys of scan(this.#view, under(Space.largeValue + pageId))) {
      for (const valueKey of valueKeys) {
        if (findSlot(kept, valueKey.slice(1, -1))) continue;
        this.#keep(valueKey, this.#view.get(valueKey) as string);
        this.#draft.set(valueKey, null);
      }
    }
    this.#draft.setPage(pageId, kept);
    const entries = allEntries(pageId, kept);
    for (const entry of allEntries(pageId, page)) if (!entries.has(entry)) this.#draft.set(entry, null);
    for (const entry of entries) this.#draft.set(entry, FILLER);
    this.#recountTopics = true;
  }

  #isBacked(entry: string, value: string): boolean {
    switch (entry[0]) {
      case Space.due:
      case Space.markExpiry:
        return this.#reader.timed(entry) !== undefined;
      case Space.fired:
        return this.#reader.confirmFired(entry, value);
      case Space.batchesOfJob: {
        const key = entry.slice(entry.indexOf(SEPARATOR) + 1);
        const batch = this.#reader.record(batches, key);
        return batch !== undefined && batches.listEntry?.(batch, key) === entry;
      }
      default:
        return allEntries(pageIdIn(entry), this.#page(pageIdIn(entry))).has(entry);
    }
  }

  /** A lost fire's topic and state are unknown, so the counts are made again from the fires that are left. */
  async #recount(): Promise<void> {
    const tallies = new TopicTallies();
    for (const state of ["waiting", "delivered", "failed"]) {
      for await (const entries of scan(this.#view, under(prefixOf(Space.byState, state)))) {
        for (const entry of entries) {
          for (const { fire } of this.#page(pageIdIn(entry))) if (fire.state === state) tallies.add(fire, 1);
        }
      }
    }
    for await (const keys of scan(this.#view, under(Space.topicCounts))) {
      for (const key of keys) this.#draft.set(key, null);
    }
    for (const tally of tallies.withTotal()) this.#draft.set(topicCountsKey(tally.topic), encodeTopicCounts(tally));
  }

  #page(pageId: string): FirePage {
    return this.#draft.pages.get(pageId) ?? this.#reader.page(pageId);
  }

  #setAside(key: string, text: string, reason: string): void {
    this.#count(Counter.unreadable, 1);
    this.#keep(key, text);
    this.#logger.error({ key, reason }, "Set aside a record that cannot be read");
  }

  /** Numbered, so that a later record with the same key does not replace it. */
  #keep(key: string, text: string): void {
    this.#draft.set(timeKey(Space.setAside, this.#count(Counter.unreadable, 0), key), text);
  }

  #count(counter: string, amount: number): number {
    const value = Math.max(0, (this.#counters.get(counter) ?? readCounter(this.#view, counter)) + amount);
    this.#counters.set(counter, value);
    return value;
  }
}
