import { lowerBoundBy } from "../../../core/lower-bound.js";
import {
  amend,
  type FireRecord,
  isDryRun,
  isOfferable,
  isUnfinished,
  isUntouched,
  payloadJsonOf,
} from "../../engine/records.js";
import { failedAtMsOf, retainedFromMsOf } from "../../engine/rules/retention.js";
import { offerablePrefix, postponedPrefix, prefixOf, Space, timeKey, untouchedPrefix } from "./keys.js";

/** One fire in a page. */
export interface Slot {
  /** Without its large values. */
  readonly fire: FireRecord;
  /** The bytes of each of its `Texts` where they have keys of their own, else 0. */
  readonly largeBytes: readonly number[] | undefined;
  /** Its full line, kept once it has been needed, so that rewriting a page encodes only the fires that changed. */
  line: string | undefined;
}

/** Fires that were made together, by id. They are stored as one value, a line each. */
export type FirePage = readonly Slot[];

/** A fire's payload, result, error and failed attempts. */
export type Texts = readonly (string | undefined)[];

const MAX_INLINE_CHARACTERS = 256;
const RECORD_BYTES = 400;

export function textsOf(fire: FireRecord): Texts {
  return [payloadJsonOf(fire), fire.resultJson, fire.error, fire.failedAttemptsJson];
}

export function withTexts(fire: FireRecord, [payloadJson, resultJson, error, failedAttemptsJson]: Texts): FireRecord {
  const { deadline, job } = fire;
  return amend(fire, {
    error,
    resultJson,
    failedAttemptsJson,
    deadline: deadline && { ...deadline, payloadJson },
    job: job && { ...job, payloadJson },
  });
}

export function largeValueKey(fireId: string, position: number): string {
  return Space.largeValue + fireId + position;
}

function isLarge(text: string | undefined): text is string {
  return text !== undefined && text.length > MAX_INLINE_CHARACTERS;
}

export function slotOf(fire: FireRecord): Slot {
  if (
    !isLarge(payloadJsonOf(fire)) &&
    !isLarge(fire.resultJson) &&
    !isLarge(fire.error) &&
    !isLarge(fire.failedAttemptsJson)
  ) {
    return { fire, largeBytes: undefined, line: undefined };
  }
  const texts = textsOf(fire);
  const largeBytes = texts.map((text) => (isLarge(text) ? Buffer.byteLength(text) : 0));
  const inlineTexts = texts.map((text) => (isLarge(text) ? undefined : text));
  const small = withTexts(fire, inlineTexts);
  return { fire: small, largeBytes, line: undefined };
}

/** About how many bytes it takes in memory. */
export function weighPage(page: FirePage): number {
  let bytes = RECORD_BYTES;
  for (const { fire, line } of page) {
    const { source = "", claimId = "", runId = "", payloadJson = "" } = fire.deadline ?? {};
    bytes +=
      RECORD_BYTES + (line ? 2 * line.length : source.length + claimId.length + runId.length + payloadJson.length);
  }
  return bytes;
}

/** The position of the first slot whose id is not less. */
export function positionIn(page: FirePage, id: string): number {
  return lowerBoundBy(page, id, idOf);
}

function idOf({ fire }: Slot): string {
  return fire.id;
}

export function findSlot(page: FirePage, id: string): Slot | undefined {
  const slot = page[positionIn(page, id)];
  return slot?.fire.id === id ? slot : undefined;
}

export type TimeOf = (fire: FireRecord) => number | undefined;

/** The indexes that hold each page's earliest time of some kind. */
export const INDEXED_TIMES = {
  [Space.wake]: (fire) => fire.wakeAtMs,
  [Space.finished]: retainedFromMsOf,
  [Space.failed]: failedAtMsOf,
} satisfies Record<string, TimeOf>;

export type TimeIndex = keyof typeof INDEXED_TIMES;

const TIME_INDEXES = Object.keys(INDEXED_TIMES) as TimeIndex[];

/** Infinity if no fire has that time. */
export function earliest(page: FirePage, timeOf: TimeOf): number {
  let earliestMs = Number.POSITIVE_INFINITY;
  for (const { fire } of page) earliestMs = Math.min(earliestMs, timeOf(fire) ?? earliestMs);
  return earliestMs;
}

export function timeEntries(pageId: string, page: FirePage, indexes: readonly TimeIndex[]): string[] {
  const entries: string[] = [];
  for (const index of indexes) {
    const atMs = earliest(page, INDEXED_TIMES[index]);
    if (atMs !== Number.POSITIVE_INFINITY) entries.push(timeKey(index, atMs, pageId));
  }
  return entries;
}

/** The page's index entries that follow the states of its fires. */
export function stateEntries(pageId: string, page: FirePage): Set<string> {
  const entries = new Set<string>();
  let previous: FireRecord | undefined;
  for (const { fire } of page) {
    // Neighbours are mostly alike, and then have the same entries.
    if (previous && isQueuedAlike(previous, fire)) continue;
    previous = fire;
    entries.add(prefixOf(Space.byState, fire.state) + pageId);
    if (fire.job && isUnfinished(fire)) entries.add(prefixOf(Space.unfinishedByJob, fire.job.id) + pageId);
    const waitingPrefix = waitingPrefixOf(fire);
    if (waitingPrefix) entries.add(waitingPrefix + pageId);
  }
  for (const entry of timeEntries(pageId, page, TIME_INDEXES)) entries.add(entry);
  for (const entry of untouchedEntries(pageId, page)) entries.add(entry);
  return entries;
}

/** What a waiting fire's entry in the index by topic starts with. */
export function waitingPrefixOf(fire: FireRecord): string | undefined {
  if (fire.state !== "waiting") return undefined;
  return isOfferable(fire) ? offerablePrefix(isDryRun(fire), fire.topic) : postponedPrefix(fire.topic);
}

/** An entry for each source that has a fire in the page which no subscriber has had. One may be repeated. */
export function untouchedEntries(pageId: string, page: FirePage): string[] {
  const entries: string[] = [];
  let source: string | undefined;
  for (const { fire } of page) {
    if (!fire.deadline || fire.deadline.source === source || !isUntouched(fire)) continue;
    source = fire.deadline.source;
    entries.push(untouchedPrefix(source) + pageId);
  }
  return entries;
}

function isQueuedAlike(a: FireRecord, b: FireRecord): boolean {
  return (
    a.state === b.state &&
    a.topic === b.topic &&
    a.job?.id === b.job?.id &&
    isOfferable(a) === isOfferable(b) &&
    isDryRun(a) === isDryRun(b)
  );
}

/** The page's index entries that change only when it gains or loses a fire. */
export function originEntries(pageId: string, page: FirePage): Set<string> {
  const entries = new Set<string>();
  let previous: FireRecord | undefined;
  for (const { fire } of page) {
    const { topic, deadline, job } = fire;
    if (topic !== previous?.topic) entries.add(prefixOf(Space.byTopic, topic) + pageId);
    if (job && job.id !== previous?.job?.id) entries.add(prefixOf(Space.byJob, job.id) + pageId);
    if (deadline && deadline.source !== previous?.deadline?.source) {
      entries.add(prefixOf(Space.bySource, deadline.source) + pageId);
    }
    previous = fire;
  }
  return entries;
}

export function allEntries(pageId: string, page: FirePage): Set<string> {
  return new Set([...stateEntries(pageId, page), ...originEntries(pageId, page)]);
}
