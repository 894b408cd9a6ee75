import type { DescEnum, DescField, DescMessage } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import {
  endOfString,
  holdsMoreValuesThan,
  inexactMessage,
  inexactNumbers,
  type JsonPath,
  nestsDeeperThan,
  pathText,
} from "../../../core/json-text.js";
import { parseInstant } from "../../../core/schedule/instant.js";
import { ScheduleError, show } from "../../../core/schedule/schedule-error.js";
import { closestKey } from "../../../core/schedule/unknown-key.js";
import { AckRequestSchema, AckStreamRequestSchema } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { MAX_REQUEST_VALUES, tooManyValues } from "./limits.js";

const MAX_DEPTH = 64;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)$/;
const DURATION = /^-?\d+(\.\d{1,9})?s$/;

const utf8 = new TextDecoder("utf-8", { fatal: true });

/**
 * The bytes of a JSON request, fit to be decoded. Throws a `ConnectError` if it is too deep or too large, if a key,
 * instant, span or enum value is misspelled, or if a number would lose digits.
 */
export function checkedJson(request: DescMessage, bytes: Uint8Array): Uint8Array {
  try {
    const text = utf8.decode(bytes);
    if (nestsDeeperThan(text, MAX_DEPTH)) {
      throw new Error(`the request's JSON is nested deeper than the limit of ${MAX_DEPTH} levels`);
    }
    if (holdsMoreValuesThan(text, MAX_REQUEST_VALUES)) throw tooManyValues();
    const fault = misspelling(request, JSON.parse(text));
    if (fault) throw new Error(fault);
    const exact = withExactNumbers(request, text);
    return exact.length === text.length ? bytes : Buffer.from(exact);
  } catch (error) {
    throw ConnectError.from(error, Code.InvalidArgument);
  }
}

/**
 * What is wrong with the first misspelled key, instant, span or enum value in a request, if any is. The protobuf
 * decoder would name neither its field nor the remedy, and would read 30 February as 2 March.
 */
function misspelling(message: DescMessage, json: unknown, path = ""): string | undefined {
  if (json === null) return undefined;
  if (message.typeName === "google.protobuf.Timestamp") return instantFault(json, path);
  if (message.typeName === "google.protobuf.Duration") {
    if (typeof json === "string" && DURATION.test(json)) return undefined;
    return `${path}: ${show(json)} is not a span in protobuf JSON; give seconds, as in "90s" or "0.5s"`;
  }
  if (typeof json !== "object" || message.typeName === "google.protobuf.Value") return undefined;
  for (const field of message.fields) {
    const { [field.name]: byProtoName, [field.jsonName]: value = byProtoName } = json as Record<string, unknown>;
    const fault = value !== undefined && fieldFault(field, value, path ? `${path}.${field.jsonName}` : field.jsonName);
    if (fault) return fault;
  }
  return keyFault(message, json as object, path);
}

/** The decoder refuses every unknown key. This is for one that resembles a field. */
function keyFault({ fields }: DescMessage, json: object, path: string): string | undefined {
  const key = Object.keys(json).find(
    (given) => !fields.some(({ name, jsonName }) => given === name || given === jsonName),
  );
  if (key === undefined) return undefined;
  const meant = closestKey(
    key,
    fields.map(({ jsonName }) => jsonName),
  );
  return meant && `${path || "request"}: ${show(key)} is unknown; did you mean ${meant}?`;
}

function fieldFault(field: DescField, value: unknown, path: string): string | undefined {
  if (field.fieldKind === "enum") return enumFault(field.enum, value, path);
  if (field.fieldKind === "message") return misspelling(field.message, value, path);
  if (field.fieldKind !== "list" || field.listKind !== "message" || !Array.isArray(value)) return undefined;
  for (const [index, item] of value.entries()) {
    const fault = misspelling(field.message, item, `${path}[${index}]`);
    if (fault) return fault;
  }
  return undefined;
}

function enumFault({ values }: DescEnum, value: unknown, path: string): string | undefined {
  if (typeof value !== "string" || values.some(({ name }) => name === value)) return undefined;
  const names = values.filter(({ number }) => number !== 0).map(({ name }) => name);
  return `${path}: ${show(value)} is not known; use one of ${names.join(", ")}`;
}

function instantFault(json: unknown, path: string): string | undefined {
  if (typeof json !== "string" || !TIMESTAMP.test(json)) {
    return `${path}: ${show(json)} is not an instant in protobuf JSON; write it with a zone, as in "2030-01-31T09:00:00Z"`;
  }
  try {
    parseInstant(json, path, "down");
    return undefined;
  } catch (error) {
    if (error instanceof ScheduleError) return error.message;
    throw error;
  }
}

/**
 * Refuses a request whose payload or result has a whole number that would lose digits. An ack has such numbers put in
 * quotes instead: its work is done, and a refusal would have it done again.
 */
function withExactNumbers(request: DescMessage, json: string): string {
  let quoted = "";
  let copiedTo = 0;
  for (const { path, text, offset } of inexactNumbers(json)) {
    // The decoder has better advice for a field of another type.
    if (!leadsIntoValue(request, path)) continue;
    if (request !== AckRequestSchema && request !== AckStreamRequestSchema) {
      throw new ConnectError(inexactMessage(pathText("", path), text), Code.InvalidArgument);
    }
    quoted += `${json.slice(copiedTo, offset)}"${text}"`;
    copiedTo = offset + text.length;
  }
  return quoted + json.slice(copiedTo);
}

function leadsIntoValue(request: DescMessage, path: JsonPath): boolean {
  let message: DescMessage | undefined = request;
  for (const step of path) {
    if (typeof step === "number") continue;
    message = messageUnder(message, step);
    if (message?.typeName === "google.protobuf.Value") return true;
  }
  return false;
}

function messageUnder(message: DescMessage | undefined, key: string): DescMessage | undefined {
  return message?.fields.find(({ name, jsonName }) => key === name || key === jsonName)?.message;
}

/** Replaces each payload and result in a request's valid JSON by a string that holds its text. */
export function withValuesQuoted(request: DescMessage, json: string): string {
  /** The kind of message that each open object is, or each open array holds. */
  const open: (DescMessage | undefined)[] = [];
  let next: DescMessage | undefined = request;
  let [quoted, copiedTo, stringStart] = ["", 0, 0];
  for (let at = 0; at < json.length; at++) {
    const character = json[at];
    if (character === '"') {
      stringStart = at;
      at = endOfString(json, at);
    } else if (character === "{" || character === "[") open.push(next);
    else if (character === "}" || character === "]") next = open.pop();
    else if (character === ":") {
      next = messageUnder(open.at(-1), JSON.parse(json.slice(stringStart, at)));
      if (next?.typeName !== "google.protobuf.Value") continue;
      const end = endOfMember(json, at + 1);
      quoted += json.slice(copiedTo, at + 1) + JSON.stringify(json.slice(at + 1, end));
      copiedTo = end;
      at = end - 1;
    }
  }
  return quoted + json.slice(copiedTo);
}

/** The index of the comma or brace that follows the value of an object's member. */
function endOfMember(json: string, start: number): number {
  for (let at = start, depth = 0; ; at++) {
    const character = json[at];
    if (character === '"') at = endOfString(json, at);
    else if (depth === 0 && (character === "," || character === "}")) return at;
    else if (character === "{" || character === "[") depth++;
    else if (character === "}" || character === "]") depth--;
  }
}
