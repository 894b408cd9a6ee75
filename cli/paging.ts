import type { Option } from "commander";
import { invalid, quote } from "../core/errors.js";
import { type FlagParser, flag } from "./flags.js";

const DEFAULT_LIMIT = 50;
const MAX_PAGE_SIZE = 1000;

export interface PageRequest {
  pageSize: number;
  pageToken: string;
}

export interface Page<Item> {
  items: Item[];
  nextPageToken: string;
}

const limit: FlagParser<number> = (text, field) => {
  if (text.toLowerCase() === "all") return Number.POSITIVE_INFINITY;
  if (/^\d+$/.test(text) && Number(text) > 0) return Number(text);
  throw invalid(`${field}: ${quote(text)} is not valid; use a whole number from 1, or "all"`);
};

export function limitFlag(): Option {
  return flag("--limit <count>", 'the most to list, or "all"', limit).default(DEFAULT_LIMIT);
}

/** Joins pages into one of at most `maxItems`. */
export async function readPages<Item>(
  maxItems: number,
  readPage: (request: PageRequest) => Promise<Page<Item>>,
): Promise<Page<Item>> {
  const items: Item[] = [];
  let pageToken = "";
  do {
    const page = await readPage({ pageSize: Math.min(maxItems - items.length, MAX_PAGE_SIZE), pageToken });
    items.push(...page.items);
    pageToken = page.nextPageToken;
  } while (pageToken !== "" && items.length < maxItems);
  return { items, nextPageToken: pageToken };
}

export const MORE_REMARK = "There are more; raise --limit, or use --limit all.";
