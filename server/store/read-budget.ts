import { type FireRecord, payloadJsonOf, type Timer } from "../engine/records.js";
import { MAX_READ_BYTES } from "../engine/store.js";

/** Gathers the records of a take or a page until their number or their size says to stop. */
export class ReadBudget<T> {
  readonly records: T[] = [];
  readonly #limit: number;
  #bytes = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get spent(): boolean {
    return this.records.length >= this.#limit || this.#bytes > MAX_READ_BYTES;
  }

  add(record: T, bytes: number): void {
    this.records.push(record);
    this.#bytes += bytes;
  }
}

export function fireBytes(fire: FireRecord): number {
  return (
    bytesOf(payloadJsonOf(fire)) + bytesOf(fire.resultJson) + bytesOf(fire.error) + bytesOf(fire.failedAttemptsJson)
  );
}

export function timerBytes(timer: Timer): number {
  if (timer.kind === "deadline") return bytesOf(timer.payloadJson);
  return timer.kind === "job" ? bytesOf(timer.definition.payloadJson) : 0;
}

function bytesOf(text: string | undefined): number {
  return text === undefined ? 0 : Buffer.byteLength(text);
}
