// Reads a Pact result off a fire, for the command and the screens. Any subscriber can acknowledge with any JSON, and a
// person can settle a fire with some, so nothing is taken on trust: what has the wrong type is left out.

import { type JsonObject, type JsonValue, toJson } from "@bufbuild/protobuf";
import { StructSchema } from "@bufbuild/protobuf/wkt";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { isTargetTopic } from "../targets.js";
import type { PactResult, PactStatus, PactTransactionResult } from "./result.js";

const STATUSES: Record<PactStatus, true> = {
  succeeded: true,
  failed: true,
  expired: true,
  rejected: true,
  pending: true,
  refused: true,
  simulated: true,
};

/** A BLAKE2b-256 hash in base64url, and so safe to put in a link. */
const REQUEST_KEY = /^[\w-]{43}$/;

/** Nothing for a result of another shape. In the public view a fire has no topic, and `network` and `chain` are empty. */
export function pactResultOf({ topic, result }: Pick<Fire, "topic" | "result">): PactResult | undefined {
  if ((topic !== "" && !isTargetTopic(topic)) || result?.kind.case !== "structValue") return undefined;
  if (!result.kind.value.fields.transactions) return undefined;
  const { status, mode, requestKey, transactions: listed } = toJson(StructSchema, result.kind.value);
  if (!isStatus(status) || (mode !== "live" && mode !== "test") || !Array.isArray(listed)) return undefined;
  const transactions = listed.flatMap((item) => transactionOf(item) ?? []);
  if (transactions.length < listed.length) return undefined;
  return { status, mode, requestKey: requestKeyOf(requestKey), transactions };
}

function transactionOf(value: JsonValue): PactTransactionResult | undefined {
  if (!isObject(value) || !isStatus(value.status)) return undefined;
  return {
    status: value.status,
    step: textOf(value.step),
    requestKey: requestKeyOf(value.requestKey),
    network: textOf(value.network) ?? "",
    chain: textOf(value.chain) ?? "",
    gas: countOf(value.gas),
    gasLimit: countOf(value.gasLimit),
    gasPrice: textOf(value.gasPrice),
    fee: textOf(value.fee),
    block: blockOf(value.block),
    data: value.data,
    events: Array.isArray(value.events) ? value.events : undefined,
    continuation: value.continuation,
    reason: textOf(value.reason),
    needsOrder: value.needsOrder === true || undefined,
    truncated: value.truncated === true,
  };
}

function blockOf(value: JsonValue | undefined): PactTransactionResult["block"] {
  if (!isObject(value)) return undefined;
  const [height, hash] = [countOf(value.height), textOf(value.hash)];
  return height === undefined || hash === undefined ? undefined : { height, hash, time: textOf(value.time) };
}

function isObject(value: JsonValue | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isStatus(value: JsonValue | undefined): value is PactStatus {
  return typeof value === "string" && Object.hasOwn(STATUSES, value);
}

function textOf(value: JsonValue | undefined): string | undefined {
  return typeof value === "string" ? value : undefined;
}

function requestKeyOf(value: JsonValue | undefined): string | undefined {
  return typeof value === "string" && REQUEST_KEY.test(value) ? value : undefined;
}

function countOf(value: JsonValue | undefined): number | undefined {
  return typeof value === "number" && Number.isSafeInteger(value) && value >= 0 ? value : undefined;
}
