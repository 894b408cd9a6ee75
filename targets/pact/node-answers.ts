// Reads what a node has answered. Whatever does not have the expected shape throws, and so counts as no answer.

import type { JsonValue } from "@bufbuild/protobuf";
import { holdsMoreValuesThan, nestsDeeperThan } from "../../core/json-text.js";
import { parseDecimal } from "../../core/pact/decimal.js";

const MAX_DEPTH = 64;
const MAX_VALUES = 200_000;
const BLOCK_HASH = /^[\w-]{43}$/;
/** In valid JSON, a string, or a number with the key `int` if it has that. */
const STRING_OR_NUMBER = /("int"\s*:\s*)?(-?\d[\d.eE+-]*)|"[^"\\]*(?:\\.[^"\\]*)*"/g;

/** Its message is Tocsin's own, or has been masked. */
export class BadAnswer extends Error {}

/** What running a command gave. */
export interface Execution {
  readonly succeeded: boolean;
  readonly gas: number;
  /** What the code returned, if it succeeded. */
  readonly data?: JsonValue;
  /** Why it failed. */
  readonly reason?: string;
  readonly events: readonly JsonValue[];
  readonly continuation?: JsonValue;
}

export interface Block {
  readonly height: number;
  readonly hash: string;
  /** Rounded down. */
  readonly timeMs: number;
}

/** A number that a double would change is given in Pact's other form for it: `{decimal: "…"}` or `{int: "…"}`. */
export function parseAnswer(text: string): JsonValue {
  if (nestsDeeperThan(text, MAX_DEPTH)) throw new BadAnswer(`the node's answer is nested over ${MAX_DEPTH} deep`);
  if (holdsMoreValuesThan(text, MAX_VALUES)) throw new BadAnswer(`the node's answer has over ${MAX_VALUES} values`);
  let json: JsonValue;
  try {
    json = JSON.parse(text);
  } catch {
    throw new BadAnswer("the node's answer is not JSON");
  }
  const exact = text.replace(STRING_OR_NUMBER, (token, intKey?: string, number?: string) => {
    if (number === undefined || String(Number(number)) === number) return token;
    const plain = parseDecimal(number);
    if (plain !== undefined && plain === parseDecimal(String(Number(number)))) return token;
    return intKey ? `${intKey}"${plain ?? number}"` : `{"decimal":"${plain ?? number}"}`;
  });
  return exact === text ? json : JSON.parse(exact);
}

export function memberOf(json: JsonValue | undefined, key: string): JsonValue | undefined {
  return isObject(json) && Object.hasOwn(json, key) ? json[key] : undefined;
}

export function isObject(json: JsonValue | undefined): json is Record<string, JsonValue> {
  return typeof json === "object" && json !== null && !Array.isArray(json);
}

/** `clean` makes the node's words fit to be shown. */
export function executionOf(json: JsonValue | undefined, hash: string, clean: (text: string) => string): Execution {
  const result = memberOf(json, "result");
  const status = memberOf(result, "status");
  if (status !== "success" && status !== "failure") throw new BadAnswer("the node's answer has no result");
  if (memberOf(json, "reqKey") !== hash) throw new BadAnswer("the node answered for another request key");
  const events = memberOf(json, "events") ?? [];
  if (!Array.isArray(events)) throw new BadAnswer("the node's answer has no valid events");
  const continuation = memberOf(json, "continuation") ?? undefined;
  const common = { gas: countIn(json, "gas"), events, ...(continuation !== undefined && { continuation }) };
  if (status === "success") return { succeeded: true, data: memberOf(result, "data") ?? null, ...common };
  const error = memberOf(result, "error");
  const message = memberOf(error, "message") || error || "the node gave no reason";
  return {
    succeeded: false,
    reason: clean(typeof message === "string" ? message : JSON.stringify(message)),
    ...common,
  };
}

/** The keys differ between a result's `metaData` and a header. Both give the time in microseconds. */
export function blockIn(json: JsonValue | undefined, heightKey: string, hashKey: string, timeKey: string): Block {
  const timeMs = Math.floor(countIn(json, timeKey) / 1000);
  return { height: countIn(json, heightKey), hash: blockHashIn(json, hashKey), timeMs };
}

export function countIn(json: JsonValue | undefined, key: string): number {
  const count = memberOf(json, key);
  if (typeof count === "number" && Number.isSafeInteger(count) && count >= 0) return count;
  throw new BadAnswer(`the node's answer has no valid ${key}`);
}

export function blockHashIn(json: JsonValue | undefined, key: string): string {
  const hash = memberOf(json, key);
  if (typeof hash === "string" && BLOCK_HASH.test(hash)) return hash;
  throw new BadAnswer(`the node's answer has no valid ${key}`);
}
