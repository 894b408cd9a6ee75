import { randomBytes } from "node:crypto";

// An id is 26 hex digits: a sequence number that follows the clock (14), a random tag of the process
// (10) and a slot (2). The tag keeps ids apart across replicas, restores and stores that were wiped.
const SEQUENCE_DIGITS = 14;
export const SLOT_DIGITS = 2;
const ID_DIGITS = 26;
const SEQUENCES_PER_MS = 32;
const FIRE_ID = /^[0-9a-f]{26}$/;

/** Fires that are made together form pages of at most this many, which a store may keep as one value. */
export const FIRES_PER_PAGE = 64;

const SLOTS = Array.from({ length: FIRES_PER_PAGE }, (_, slot) => slot.toString(16).padStart(SLOT_DIGITS, "0"));

export function isFireId(text: string): boolean {
  return FIRE_ID.test(text);
}

/** What the ids of one page share. */
export function pageIdOf(fireId: string): string {
  return fireId.slice(0, -SLOT_DIGITS);
}

/** No fire that is made at this time or later has a lesser id. */
export function leastFireIdAt(atMs: number): string {
  return (atMs * SEQUENCES_PER_MS).toString(16).padStart(SEQUENCE_DIGITS, "0").padEnd(ID_DIGITS, "0");
}

/** The least id that is greater. No fire need have it. */
export function fireIdAfter(fireId: string): string {
  return (BigInt(`0x${fireId}`) + 1n).toString(16).padStart(ID_DIGITS, "0");
}

/** Makes ids that ascend even when the clock steps back. */
export class FireIds {
  readonly #tag: string;
  #sequence: number;

  constructor(newestStoredId?: string, tag = randomBytes(5).toString("hex")) {
    this.#tag = tag;
    this.#sequence = newestStoredId ? Number.parseInt(newestStoredId.slice(0, SEQUENCE_DIGITS), 16) : 0;
  }

  /** A source of ids for one transaction. */
  sequence(nowMs: number): () => string {
    let pageId = "";
    let slot = FIRES_PER_PAGE;
    return () => {
      if (slot === FIRES_PER_PAGE) {
        this.#sequence = Math.max(this.#sequence + 1, nowMs * SEQUENCES_PER_MS);
        pageId = this.#sequence.toString(16).padStart(SEQUENCE_DIGITS, "0") + this.#tag;
        slot = 0;
      }
      return pageId + SLOTS[slot++];
    };
  }
}
