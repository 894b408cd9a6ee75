import { invalid, quote } from "./errors.js";
import { nestsDeeperThan } from "./json-text.js";
import { formatDuration } from "./schedule/duration.js";

export const MAX_ID_BYTES = 1024;
export const MAX_CLAIMS_PER_ARM = 100_000;
/** The most ordinary claims that one transaction arms. More make a large Arm, which is slower and goes one at a time. */
export const MAX_CLAIMS_PER_SMALL_ARM = 2000;
/** Each deadline holds its own source, run id and topic, so a small request can stand for far more. */
export const MAX_ARMED_TEXT_BYTES = 32 * 1024 * 1024;
export const MAX_BATCH = 10_000;
export const MAX_TOPICS = 100;
export const MAX_VALUE_BYTES = 64 * 1024;
export const MAX_VALUE_DEPTH = 24;
export const MAX_ERROR_CHARACTERS = 4096;
export const MAX_ACK_TIMEOUT_MS = 7 * 86_400_000;
export const MAX_DELAY_MS = 366 * 86_400_000;
export const MAX_INT32 = 2 ** 31 - 1;
/** For a deadline's fire, and for those of a job that does not say. */
export const DEFAULT_MAX_ATTEMPTS = 20;

const encoder = new TextEncoder();
const scratch = new Uint8Array(MAX_VALUE_BYTES);

/** The length of the text in UTF-8. Text within the limits is measured without allocating. */
export function byteLength(text: string): number {
  const { read, written } = encoder.encodeInto(text, scratch);
  return read === text.length ? written : encoder.encode(text).length;
}

/** A UTF-16 unit takes three bytes at most, so most text need not be measured. */
function isLongerThan(text: string, maxBytes: number): boolean {
  return text.length * 3 > maxBytes && byteLength(text) > maxBytes;
}

export function checkBytes(field: string, text: string, maxBytes: number): void {
  if (!isLongerThan(text, maxBytes)) return;
  throw invalid(`${field}: has ${byteLength(text)} bytes; the limit is ${maxBytes.toLocaleString("en-US")}`);
}

/** What is wrong with an id, source or topic, if anything. */
export function idFault(text: string): string | undefined {
  if (isLongerThan(text, MAX_ID_BYTES)) {
    return `${quote(text)} has ${byteLength(text)} bytes; the limit is 1,024`;
  }
  // A lone surrogate has no UTF-8 form, so two different ids would share a key.
  return text.isWellFormed() ? undefined : `${quote(text)} holds half a surrogate pair; use valid Unicode`;
}

export function checkId(field: string, text: string): void {
  const fault = text === "" ? "is empty; give it a value" : idFault(text);
  if (fault) throw invalid(`${field}: ${fault}`);
}

export function checkOptionalId(field: string, text: string | undefined): void {
  if (text) checkId(field, text);
}

export function checkTopics(topics: readonly string[]): void {
  checkLength("topics", topics, MAX_TOPICS);
  for (const [index, topic] of topics.entries()) checkId(`topics[${index}]`, topic);
}

export function checkRange(field: string, value: number, min: number, max: number): void {
  if (Number.isInteger(value) && value >= min && value <= max) return;
  const [from, to] = [min, max].map((bound) => bound.toLocaleString("en-US"));
  throw invalid(`${field}: ${value} is out of range; use a whole number from ${from} to ${to}`);
}

export function checkSpan(field: string, spanMs: number, minMs: number, maxMs: number): void {
  if (Number.isInteger(spanMs) && spanMs >= minMs && spanMs <= maxMs) return;
  throw invalid(
    `${field}: ${spanMs} ms is out of range; use a span from ${formatDuration(minMs)} to ${formatDuration(maxMs)}`,
  );
}

export function checkLength(field: string, list: readonly unknown[], max: number): void {
  if (list.length <= max) return;
  throw invalid(`${field}: has ${list.length} entries; the limit is ${max.toLocaleString("en-US")} in one request`);
}

/** What is wrong with a payload or a result, if anything. */
export function valueFault(json: string): string | undefined {
  if (isLongerThan(json, MAX_VALUE_BYTES)) {
    return `has ${byteLength(json)} bytes as JSON; the limit is 64 KiB, so send a reference instead`;
  }
  return nestsDeeperThan(json, MAX_VALUE_DEPTH)
    ? `is nested too deep; the limit is ${MAX_VALUE_DEPTH} levels`
    : undefined;
}

export function checkValue(field: string, json: string | undefined): void {
  const fault = json && valueFault(json);
  if (fault) throw invalid(`${field}: ${fault}`);
}
