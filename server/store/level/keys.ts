import { isInstant } from "../row.js";

// Keys are ASCII, so JavaScript and LevelDB put them in the same order. docs/storage.md has the layout.

/** A key's first character. */
export const Space = {
  meta: "!",
  topicCounts: "#",
  setAside: "?",

  deadline: "D",
  job: "J",
  batch: "B",
  mark: "M",
  page: "P",
  largeValue: "V",

  due: "d",
  markExpiry: "e",
  batchesOfJob: "b",
  fired: "h",

  // These end in the id of a page.
  waitingByTopic: "q",
  wake: "w",
  finished: "f",
  failed: "x",
  byState: "a",
  byTopic: "t",
  bySource: "s",
  byJob: "j",
  unfinishedByJob: "u",
} as const;

/** Sorts before any escaped text. */
export const SEPARATOR = "\x00";
/** Sorts after any escaped text. */
export const END = "\x7f";
/** The value of a key that needs none. classic-level 3.0.0 leaks 32 bytes for each empty value that it writes. */
export const FILLER = "-";
export const PAGE_ID_LENGTH = 24;
const TIME_DIGITS = 16;
const HALF = 10 ** (TIME_DIGITS / 2);

const NEEDS_ESCAPE = /[^ -}]/;
const ESCAPED_CHARACTERS = /[^ -}]/gu;
const ESCAPES = /[^ -}]((?:0[0-9a-f]|10)[0-9a-f]{4})/g;

/** Keeps the order of code points, and a prefix stays a prefix. */
export function escapeText(text: string): string {
  if (!NEEDS_ESCAPE.test(text)) return text;
  return text.replace(ESCAPED_CHARACTERS, (character) => {
    const codePoint = character.codePointAt(0) as number;
    return (character < " " ? "\x01" : "~") + codePoint.toString(16).padStart(6, "0");
  });
}

export function unescapeText(text: string): string {
  return text.replace(ESCAPES, (_, hex: string) => String.fromCodePoint(Number.parseInt(hex, 16)));
}

/** What the keys under one source, topic, job or scope start with. */
export function prefixOf(space: string, text: string): string {
  return space + escapeText(text) + SEPARATOR;
}

export function timeKey(space: string, atMs: number, rest: string): string {
  return space + timeText(atMs) + rest;
}

/** Keys that are made in a row often share their time. */
const lastTime = { atMs: Number.NaN, text: "" };

function timeText(atMs: number): string {
  if (atMs === lastTime.atMs) return lastTime.text;
  if (!isInstant(atMs)) throw new RangeError(`Cannot index the time ${atMs}: it must be whole milliseconds since 1970`);
  // In halves, since V8 prints small integers several times as fast as other numbers.
  const high = Math.floor(atMs / HALF);
  lastTime.atMs = atMs;
  lastTime.text = halfText(high | 0) + halfText((atMs - high * HALF) | 0);
  return lastTime.text;
}

function halfText(half: number): string {
  return String(half).padStart(TIME_DIGITS / 2, "0");
}

export function timeIn(key: string): number {
  return Number(key.slice(1, 1 + TIME_DIGITS));
}

export function afterTime(key: string): string {
  return key.slice(1 + TIME_DIGITS);
}

export function pageIdIn(key: string): string {
  return key.slice(-PAGE_ID_LENGTH);
}

/** The least key that is greater. */
export function successor(key: string): string {
  return key + SEPARATOR;
}

export function deadlineKey(source: string, claimId: string): string {
  return prefixOf(Space.deadline, source) + escapeText(claimId);
}

export function jobKey(id: string): string {
  return Space.job + escapeText(id);
}

export function batchKey(id: string): string {
  return Space.batch + escapeText(id);
}

export function markKey(scope: string, name: string): string {
  return prefixOf(Space.mark, scope) + escapeText(name);
}

export function firedKey(fireAtMs: number, source: string, claimId: string): string {
  return timeKey(Space.fired, fireAtMs, deadlineKey(source, claimId));
}

/** What the keys of all lanes of dry runs, or of all other lanes, start with. */
export function lanesPrefix(dryRuns: boolean): string {
  return Space.waitingByTopic + (dryRuns ? "1" : "0");
}

export function offerablePrefix(dryRuns: boolean, topic: string): string {
  return prefixOf(lanesPrefix(dryRuns), topic);
}

export const POSTPONED_PREFIX = `${Space.waitingByTopic}2`;

/** For a topic's fires that wait for a time, as in a backoff, and so are in no queue. */
export function postponedPrefix(topic: string): string {
  return prefixOf(POSTPONED_PREFIX, topic);
}

/**
 * What the entries of the pages with a source's untouched fires start with. They are short-lived, and a scan steps over
 * deleted keys until it meets a live one. So they stand right after the source's lasting entries, and not in a space of
 * their own, where a scan would walk what all other sources have left behind.
 */
export function untouchedPrefix(source: string): string {
  return prefixOf(Space.bySource, source) + END;
}
