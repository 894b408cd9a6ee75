// The executor's memory of what it has signed. It is kept apart from the sidecar's store, so that a restore of that
// cannot make it forget. docs/pact-programs.md has the layout.
//
// The follower finds open entries by their markers, so its work does not grow with history. A marker is written before
// the event that opens its entry, and has that event's number. It is removed only once the entry is closed at that
// number or a later one, so a kill or a race can leave a marker too many, but never an open entry without one.

import { randomUUID } from "node:crypto";
import { invalid, quote, type TocsinError } from "../../../core/errors.js";
import { findPostgresUrl } from "../../../postgres/find-url.js";
import { Entry, type Event } from "./entry.js";
import { openFolderRecords } from "./folder-records.js";
import { type Access, IDENTITY, journalError, parseRecord, type Records } from "./records.js";

const FORMAT = 1;
const OPEN = "open";
const REPLACED = "replaced";
const KEY = /^[0-9a-f]{32}$/;
const MARKER = /^([0-9a-f]{32})\.(\d+)$/;
const ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const REMEDY = "give a directory or a postgres:// URL";

/** Another writer has added to the entry since it was read. */
export class Overtaken extends Error {}

export function isIdempotencyKey(text: string): boolean {
  return KEY.test(text);
}

export async function openRecords(location: string, access: Access): Promise<Records> {
  if (typeof location !== "string" || location.trim() === "") throw invalid(`journal: is missing; ${REMEDY}`);
  if (location === "memory") throw invalid(`journal: must outlast the process, so it cannot be "memory"; ${REMEDY}`);
  const url = findPostgresUrl(location, "journal", REMEDY);
  if (url === undefined) return openFolderRecords(location, access);
  return (await import("./postgres-records.js")).openPostgresRecords(url, "journal", access);
}

export class Journal {
  /** Random, and made once. */
  readonly id: string;
  /** Rejects when the journal is found to be gone or swapped. Every use fails from then on. */
  readonly lost: Promise<never>;
  readonly records: Records;
  readonly #identity: string;
  #onLost: (error: TocsinError) => void = () => {};
  #loss: TocsinError | undefined;
  /** An older copy of this journal has the same identity, but lacks this record. */
  #lastWritten: { readonly folder: string; readonly name: string; readonly text: string } | undefined;

  private constructor(records: Records, identity: string) {
    const { format, id } = parseRecord<{ format: unknown; id: string }>(records, ".", IDENTITY, identity);
    if (typeof format === "number" && format > FORMAT) {
      throw journalError(records.label, `has format ${format}, and this version reads ${FORMAT}; upgrade Tocsin`);
    }
    if (format !== FORMAT || !ID.test(id)) throw journalError(records.label, `is damaged: ${IDENTITY} is not its own`);
    this.id = id;
    this.records = records;
    this.#identity = identity;
    this.lost = new Promise((_, reject) => {
      this.#onLost = reject;
    });
    this.lost.catch(() => {});
  }

  static async open(location: string, access: Access): Promise<Journal> {
    const records = await openRecords(location, access);
    try {
      const identity =
        access === "create"
          ? await records.putIfAbsent("", IDENTITY, JSON.stringify({ format: FORMAT, id: randomUUID() }))
          : await records.get("", IDENTITY);
      if (identity === undefined)
        throw journalError(records.label, "does not exist; name the one that the executor has");
      return new Journal(records, identity);
    } catch (error) {
      records.close();
      throw error;
    }
  }

  async read(key: string): Promise<Entry> {
    const folder = folderOf(key);
    const texts = await this.#checked(this.records.list(folder));
    const count = [...texts.keys()].reduce((most, name) => (/^\d+$/.test(name) ? Math.max(most, +name + 1) : most), 0);
    const entry = new Entry(key);
    while (entry.length < count) {
      const name = String(entry.length);
      const text = texts.get(name) ?? (await this.get(folder, name));
      const event = parseRecord<Event>(this.records, folder, name, text);
      if (!entry.accepts(event))
        throw journalError(this.records.label, `is damaged: ${folder}/${name} is out of place`);
      entry.apply(event);
    }
    return entry;
  }

  /** Adds the event durably, to the journal and to `entry`. Throws `Overtaken` if the entry is out of date. */
  async append(entry: Entry, event: Event): Promise<void> {
    if (!entry.accepts(event)) throw new Error(`the entry ${entry.key} cannot take the event ${event.type}`);
    if (event.type === "fire" && !entry.isOpen) {
      await this.#check();
      await this.#checked(this.records.putIfAbsent(OPEN, `${entry.key}.${entry.length}`, ""));
    }
    const text = JSON.stringify(event);
    if ((await this.put(folderOf(entry.key), String(entry.length), text)) !== text) throw new Overtaken();
    entry.apply(JSON.parse(text));
  }

  /** The keys that may be open, each with the numbers of its markers. */
  async markers(): Promise<Map<string, number[]>> {
    const markers = new Map<string, number[]>();
    for (const name of (await this.#checked(this.records.list(OPEN))).keys()) {
      const [, key, number] = MARKER.exec(name) ?? [];
      if (key) markers.set(key, [...(markers.get(key) ?? []), Number(number)]);
    }
    return markers;
  }

  /** Throws `Overtaken` if the entry is out of date. `markers` must have been listed before it was read. */
  async closeEntry(entry: Entry, markers: readonly number[]): Promise<void> {
    // A marker with the next number belongs to a writer that is dead, or about to write. Taking the number settles it.
    if (entry.isOpen || markers.includes(entry.length)) await this.append(entry, { type: "closed" });
    for (const number of markers) await this.records.remove(OPEN, `${entry.key}.${number}`);
  }

  /** Notes when this journal first took the place of another, whose payments it does not know. */
  async replace(oldId: string): Promise<void> {
    if (!ID.test(oldId)) throw invalid(`replaceJournal: ${quote(oldId)} is no journal's id; copy it from the refusal`);
    if (oldId !== this.id) await this.put(REPLACED, oldId, JSON.stringify({ atMs: Date.now() }));
  }

  /** The last such time, if there is one. */
  async replacedAtMs(): Promise<number | undefined> {
    const notes = [...(await this.#checked(this.records.list(REPLACED)))];
    const times = notes.map(([name, text]) => parseRecord<{ atMs: number }>(this.records, REPLACED, name, text).atMs);
    return times.length > 0 ? Math.max(...times) : undefined;
  }

  get(folder: string, name: string): Promise<string | undefined> {
    return this.#checked(this.records.get(folder, name));
  }

  async put(folder: string, name: string, text: string): Promise<string> {
    await this.#check();
    const stored = await this.#checked(this.records.putIfAbsent(folder, name, text));
    this.#lastWritten = { folder, name, text: stored };
    return stored;
  }

  close(): void {
    this.records.close();
  }

  /** An answer counts only if the journal is still the same afterwards. Otherwise "absent" could mean "paid". */
  #checked<T>(answer: Promise<T>): Promise<T> {
    return answer.finally(() => this.#check());
  }

  async #check(): Promise<void> {
    const last = this.#lastWritten;
    if (!this.#loss && (await this.records.get("", IDENTITY)) === this.#identity) {
      if (!last || (await this.records.get(last.folder, last.name)) === last.text) return;
    }
    const problem = "has vanished or been swapped, so what has been paid is unknown; put it back, and start again";
    this.#loss ??= journalError(this.records.label, problem);
    this.#onLost(this.#loss);
    throw this.#loss;
  }
}

function folderOf(key: string): string {
  if (!KEY.test(key))
    throw invalid(`idempotencyKey: ${quote(key)} is not 32 hexadecimal digits; take it from the fire`);
  return `entries/${key.slice(0, 2)}/${key}`;
}
