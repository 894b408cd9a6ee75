import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { readPageKey } from "../../engine/page-key.js";
import type { Page, PageRequest } from "../../engine/store.js";
import type { TopicLimit } from "../../engine/topic-limit.js";
import type { Transactor } from "../../engine/transactor.js";
import { type Listing, notFromThisList, readPage } from "../messages/paging.js";

// Lists for a caller that is limited to topics. The store's own pages are read and sifted until the caller's page is
// full, or a bound on the reads is reached. The next page may then start at another topic's record, and a plain page
// token would spell out that record's name. So such a caller's tokens are encrypted.

const MAX_READS = 6;
const SIFTED_PAGE_SIZE = 1000;
const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
/** A token is padded to a multiple of this, to hide the length of the name in it. */
const PADDED_CHARACTERS = 128;

interface List<T> {
  /** Keeps one list's tokens from being opened by another. */
  readonly name: string;
  readonly listing: Listing<T>;
  read(page: PageRequest): Promise<Page<T>>;
  topicOf(record: T): string;
}

export class LimitedPages {
  readonly #transactor: Transactor;
  #key: Buffer | undefined;

  constructor(transactor: Transactor) {
    this.#transactor = transactor;
  }

  /** As `readPage`, which is all that it does without a limit. */
  async read<T>(
    request: { pageSize: number; pageToken: string },
    limit: TopicLimit | undefined,
    list: List<T>,
  ): Promise<{ records: T[]; nextPageToken: string }> {
    if (!limit) return readPage(request, list.listing, list.read);
    const pageToken = request.pageToken && (await this.#open(list.name, request.pageToken));
    const { records, nextPageToken } = await readPage({ ...request, pageToken }, list.listing, (page) =>
      sift(list, limit, page),
    );
    return { records, nextPageToken: nextPageToken && (await this.#seal(list.name, nextPageToken)) };
  }

  async #seal(name: string, token: string): Promise<string> {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, await this.#readKey(), nonce).setAAD(Buffer.from(name));
    const padded = token.padEnd(Math.ceil(token.length / PADDED_CHARACTERS) * PADDED_CHARACTERS);
    return Buffer.concat([nonce, cipher.update(padded), cipher.final(), cipher.getAuthTag()]).toString("base64url");
  }

  async #open(name: string, sealed: string): Promise<string> {
    const [key, bytes] = [await this.#readKey(), Buffer.from(sealed, "base64url")];
    try {
      const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
      decipher.setAAD(Buffer.from(name)).setAuthTag(bytes.subarray(-TAG_BYTES));
      const padded = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
      return padded.toString().trimEnd();
    } catch {
      throw notFromThisList(sealed);
    }
  }

  async #readKey(): Promise<Buffer> {
    this.#key ??= await readPageKey(this.#transactor);
    return this.#key;
  }
}

/** It looks for one record more than fits, so that `more` does not tell of a few records of other topics. */
async function sift<T>(list: List<T>, limit: TopicLimit, wanted: PageRequest): Promise<Page<T>> {
  const records: T[] = [];
  let { after } = wanted;
  for (let reads = 0; reads < MAX_READS; reads++) {
    const page = await list.read({ limit: reads === 0 ? wanted.limit + 1 : SIFTED_PAGE_SIZE, after });
    records.push(...page.records.filter((record) => limit.allows(list.topicOf(record))));
    if (records.length > wanted.limit) return { records: records.slice(0, wanted.limit), more: true };
    if (!page.more) return { records, more: false };
    const last = page.records.at(-1);
    after = page.resumeAfter ?? (last ? list.listing.cursorOf(last) : after);
    // A search has used up a bound of its own.
    if (page.resumeAfter !== undefined) break;
  }
  return { records, more: true, resumeAfter: after };
}
