import type { RecentCache } from "../../../core/recent-cache.js";
import { isFireId, pageIdOf } from "../../engine/fire-ids.js";
import type { FireRecord } from "../../engine/records.js";
import { type FirePage, findSlot, largeValueKey, type Slot, textsOf, withTexts } from "./fire-page.js";
import { afterTime, firedKey, Space } from "./keys.js";
import { decodePage } from "./page-text.js";
import { deadlines, decodeAt, type Table, tableOf } from "./tables.js";
import type { View } from "./view.js";

/** Few enough to hold in memory when each has the largest payload. */
export const RECORDS_PER_READ = 512;

/** Turns a view's values into records. What it cannot read it leaves out, and notes for repair. */
export class Reader {
  readonly view: View;
  /** The keys of unreadable values, and of index entries that point to nothing. */
  readonly damaged = new Set<string>();
  readonly #pages: RecentCache<FirePage> | undefined;

  constructor(view: View, pages?: RecentCache<FirePage>) {
    this.view = view;
    this.#pages = pages;
  }

  record<T>(table: Table<T>, key: string): T | undefined {
    return this.#decode(table, key, this.view.get(key));
  }

  /** Those that exist. */
  async records<T>(table: Table<T>, keys: string[]): Promise<T[]> {
    const texts = await this.view.getMany(keys);
    const records: T[] = [];
    for (let at = 0; at < keys.length; at++) {
      const record = this.#decode(table, keys[at] as string, texts[at]);
      if (record) records.push(record);
    }
    return records;
  }

  /** The record behind an entry of the due or the expiry index. */
  timed<T>(entry: string): T | undefined {
    const key = afterTime(entry);
    return this.#timed(entry, key, this.view.get(key));
  }

  /** Like `timed`, for many. Deadlines are read together; the rest only as far as they are asked for. */
  async timedMany<T>(entries: readonly string[]): Promise<(position: number) => T | undefined> {
    const keys = entries.map(afterTime);
    if (!keys.every((key) => tableOf(key) === deadlines)) return (at) => this.timed(entries[at] as string);
    const texts = await this.view.getMany(keys);
    return (at) => this.#timed(entries[at] as string, keys[at] as string, texts[at]);
  }

  /** Empty if there is no such page. */
  page(pageId: string): FirePage {
    const cached = this.#pages?.get(pageId);
    if (cached) return cached;
    const text = this.view.get(Space.page + pageId);
    if (text === undefined) return [];
    const { page, unreadable } = decodePage(pageId, text);
    if (unreadable.length > 0) this.damaged.add(Space.page + pageId);
    else this.#pages?.set(pageId, page);
    return page;
  }

  /** The fire with its large values. */
  fire({ fire, largeBytes }: Slot): FireRecord | undefined {
    if (!largeBytes) return fire;
    const texts = [...textsOf(fire)];
    for (const [position, bytes] of largeBytes.entries()) {
      if (bytes === 0) continue;
      const text = this.view.get(largeValueKey(fire.id, position));
      if (text === undefined || Buffer.byteLength(text) !== bytes) {
        this.damaged.add(Space.page + pageIdOf(fire.id));
        return undefined;
      }
      texts[position] = text;
    }
    return withTexts(fire, texts);
  }

  /** Those that exist, each once. */
  fires(ids: readonly string[]): FireRecord[] {
    const fires: FireRecord[] = [];
    for (const [pageId, idsOfPage] of groupByPage(new Set(ids), (id) => id)) {
      const page = isFireId(`${pageId}00`) ? this.page(pageId) : [];
      for (const id of idsOfPage) {
        const slot = findSlot(page, id);
        const fire = slot && this.fire(slot);
        if (fire) fires.push(fire);
      }
    }
    return fires;
  }

  /** See `Store.readHeld`. Subscribers take turns, so they share pages, and each is read once for all. */
  held(supposed: ReadonlyMap<string, readonly string[]>): Map<string, string[]> {
    const holders = new Map<string, string | undefined>();
    for (const pageId of groupByPage([...supposed.values()].flat(), (id) => id).keys()) {
      for (const { fire } of this.page(pageId)) holders.set(fire.id, fire.holder);
    }
    return new Map(Array.from(supposed, ([holder, ids]) => [holder, ids.filter((id) => holders.get(id) === holder)]));
  }

  /** Whether the fire that an entry of the fired index names is still there. */
  confirmFired(entry: string, fireId: string): boolean {
    const fire = findSlot(this.page(pageIdOf(fireId)), fireId)?.fire;
    if (fire?.deadline && firedKey(fire.scheduledAtMs, fire.deadline.source, fire.deadline.claimId) === entry) {
      return true;
    }
    this.damaged.add(entry);
    return false;
  }

  #timed<T>(entry: string, key: string, text: string | undefined): T | undefined {
    const table = tableOf(key) as Table<T> | undefined;
    const record = table && this.#decode(table, key, text);
    if (record && table.timeEntry(record, key) === entry) return record;
    this.damaged.add(entry);
    return undefined;
  }

  #decode<T>(table: Table<T>, key: string, text: string | undefined): T | undefined {
    if (text === undefined) return undefined;
    try {
      return decodeAt(table, key, text);
    } catch {
      this.damaged.add(key);
      return undefined;
    }
  }
}

export function groupByPage<T>(items: Iterable<T>, idOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  let pageId: string | undefined;
  let group: T[] = [];
  for (const item of items) {
    const id = idOf(item);
    // V8 takes several times as long for `startsWith`.
    if (pageId === undefined || id.length !== pageId.length + 2 || id.indexOf(pageId) !== 0) {
      pageId = pageIdOf(id);
      group = groups.get(pageId) ?? [];
      groups.set(pageId, group);
    }
    group.push(item);
  }
  return groups;
}
