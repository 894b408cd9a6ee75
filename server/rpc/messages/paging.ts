import { invalid, quote, type TocsinError } from "../../../core/errors.js";
import { checkRange } from "../../../core/limits.js";
import type { Page, PageRequest } from "../../engine/store.js";
import { ByteBudget } from "./byte-budget.js";

export const DEFAULT_PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 1000;

/** How one kind of record is paged. */
export interface Listing<T> {
  cursorOf(record: T): string;
  isCursor(text: string): boolean;
  bytesOf(record: T): number;
}

export async function readPage<T>(
  { pageSize, pageToken }: { pageSize: number; pageToken: string },
  listing: Listing<T>,
  read: (page: PageRequest) => Promise<Page<T>>,
): Promise<{ records: T[]; nextPageToken: string }> {
  checkRange("pageSize", pageSize, 0, MAX_PAGE_SIZE);
  const after = pageToken === "" ? undefined : Buffer.from(pageToken, "base64url").toString();
  if (after !== undefined && !(tokenOf(after) === pageToken && listing.isCursor(after))) {
    throw notFromThisList(pageToken);
  }
  const page = await read({ limit: pageSize || DEFAULT_PAGE_SIZE, after });
  const records = new ByteBudget().fit(page.records, listing.bytesOf);
  const last = records.at(-1);
  const isCut = records.length < page.records.length;
  if (page.resumeAfter !== undefined && !isCut) return { records, nextPageToken: tokenOf(page.resumeAfter) };
  return { records, nextPageToken: (page.more || isCut) && last ? tokenOf(listing.cursorOf(last)) : "" };
}

export function notFromThisList(pageToken: string): TocsinError {
  return invalid(`pageToken: ${quote(pageToken)} is not from this list; pass a nextPageToken, or none to start`);
}

function tokenOf(cursor: string): string {
  return Buffer.from(cursor).toString("base64url");
}
