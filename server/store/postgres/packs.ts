import { FIRES_PER_PAGE, isFireId, pageIdOf } from "../../engine/fire-ids.js";
import type { FireRecord } from "../../engine/records.js";
import { decodeFire, encodeFire } from "../codec.js";
import { DITTO, decodeDitto, dittoLine, standsAlike } from "../ditto.js";
import { fireBytes } from "../read-budget.js";
import { arrayOf, idArray } from "./arrays.js";

// Most of what a fire costs the database is its row and that row's index entries. Fires that were made together are
// usually delivered and acknowledged together too, so they share a row, and are then called a pack. The fires of a pack
// have consecutive ids and one source, come in the order of their deadlines, and differ in nothing else. So the row's
// columns hold for them all, but for the id, the claim and the scheduled time, which are those of the first, and rows
// in the order of their ids give fires in the order of theirs. Any other fire is a pack of one.
//
// A change to some of a pack's fires splits it. Packs are never joined, so only a new pack has to tell
// `packed_deadlines` of the deadlines that its columns do not show.

export type Pack = readonly [FireRecord, ...FireRecord[]];

/** A fire with more in its payload, result and errors has a row to itself, since a split writes the whole row again. */
const MAX_PACKED_BYTES = 256;
const PAGE_ID_DIGITS = 24;

/** The codec's line for the first fire, and a ditto line for each other. */
export function encodePack(pack: Pack): string {
  let text = encodeFire(pack[0]);
  for (let at = 1; at < pack.length; at++) text += `\n${dittoLine(pack[at - 1] as FireRecord, pack[at] as FireRecord)}`;
  return text;
}

export function decodePack(text: string): Pack {
  const lines = text.split("\n");
  let previous = decodeFire(lines[0] as string);
  const pack: [FireRecord, ...FireRecord[]] = [previous];
  for (let at = 1; at < lines.length; at++) {
    const line = lines[at] as string;
    const fire = line.startsWith(DITTO) ? decodeDitto(line, previous) : undefined;
    if (!fire || !follows(previous, fire)) throw new Error("the fires do not belong in one row");
    pack.push(fire);
    previous = fire;
  }
  return pack;
}

/** Cuts fires into packs, and keeps their order. */
export function packsOf(fires: readonly (FireRecord | undefined)[]): Pack[] {
  const packs: [FireRecord, ...FireRecord[]][] = [];
  let previous: FireRecord | undefined;
  for (const fire of fires) {
    if (!fire) continue;
    const pack = packs[packs.length - 1];
    const isSharer = mayShare(fire);
    if (pack && previous && isSharer && pack.length < FIRES_PER_PAGE && belongTogether(previous, fire)) pack.push(fire);
    else packs.push([fire]);
    previous = isSharer ? fire : undefined;
  }
  return packs;
}

/** Failed fires are searched and recovered one by one, so they share nothing. */
function mayShare(fire: FireRecord): boolean {
  return fire.state !== "failed" && fireBytes(fire) <= MAX_PACKED_BYTES;
}

function belongTogether(a: FireRecord, b: FireRecord): boolean {
  return follows(a, b) && standsAlike(a, b) && pageIdOf(a.id) === pageIdOf(b.id);
}

function follows(a: FireRecord, b: FireRecord): boolean {
  const isOfSource = a.deadline !== undefined && a.deadline.source === b.deadline?.source;
  return isOfSource && a.scheduledAtMs <= b.scheduledAtMs && slotOf(b.id) === slotOf(a.id) + 1;
}

/** A fire's place in its page. A burst asks this several times for each fire, so it makes no string. */
export function slotOf(id: string): number {
  return 16 * hexDigit(id.charCodeAt(PAGE_ID_DIGITS)) + hexDigit(id.charCodeAt(PAGE_ID_DIGITS + 1));
}

function hexDigit(code: number): number {
  return code <= 0x39 ? code - 0x30 : code - 0x57;
}

/** `flat` takes several times as long. */
export function firesIn(packs: readonly Pack[]): FireRecord[] {
  const fires: FireRecord[] = [];
  for (const pack of packs) for (const fire of pack) fires.push(fire);
  return fires;
}

/** `pageIdOf`, in SQL. */
export function pageOf(id: string): string {
  return `substr(${id}, 1, ${PAGE_ID_DIGITS})`;
}

/** The condition that a row holds a fire whose id compares so with the SQL expression `id`. */
export function reaches(operator: ">" | ">=", id: string): string {
  return `id >= ${pageOf(id)} AND coalesce(last_id, id) ${operator} ${id}`;
}

/**
 * The first rows of a query, as many as hold `limit` fires. It reads no further, and so locks no more. A row for which
 * `isWhole` does not hold counts as one fire.
 */
export function firstPacks(query: string, limit: string, isWhole = "true"): string {
  return `(SELECT * FROM (
    SELECT *, generate_series(1, CASE WHEN ${isWhole} THEN fire_count ELSE 1 END) AS nth FROM (${query}) AS packs LIMIT ${limit}
  ) AS counted WHERE nth = 1)`;
}

/** A statement for the rows that hold any of these fires, by id, with one look at the index for each page. */
export function selectPacks(from: string, columns: string, ids: Iterable<string>, lock = ""): [string, unknown[]] {
  const slotsByPage = new Map<string, string[]>();
  for (const id of ids) {
    if (!isFireId(id)) continue;
    const [pageId, slot] = [pageIdOf(id), slotOf(id)];
    const slots = slotsByPage.get(pageId) ?? [];
    if (slots.length === 0) slotsByPage.set(pageId, slots);
    while (slots.length < slot) slots.push("0");
    slots[slot] = "1";
  }
  const pageIds = [...slotsByPage.keys()].sort();
  const slot = `get_byte(decode(encode(substr(id, ${PAGE_ID_DIGITS + 1}), 'escape'), 'hex'), 0)`;
  const text = `SELECT ${columns} FROM unnest($1::bytea[], $2::text[]) AS wanted (page_id, slots), LATERAL (
    SELECT ${columns} FROM ${from}
    WHERE id > page_id AND id <= page_id || convert_to(lpad(to_hex(length(slots) - 1), 2, '0'), 'UTF8')
      AND strpos(substr(slots, ${slot} + 1, fire_count), '1') > 0
    ORDER BY id ${lock}
  ) AS found`;
  const masks = pageIds.map((pageId) => slotsByPage.get(pageId)?.join(""));
  return [text, [idArray(pageIds), arrayOf("text", masks)]];
}

/** The ids of a pack's fires. */
export function idsFrom(firstId: string, count: number): string[] {
  const [pageId, first] = [pageIdOf(firstId), slotOf(firstId)];
  return Array.from({ length: count }, (_, at) => pageId + (first + at).toString(16).padStart(2, "0"));
}
