// Reads the fields of a parsed document, and refuses it when one is not what it must be.

import { show as showValue } from "../schedule/schedule-error.js";

type DocumentErrorKind = "malformed" | "not-a-bundle" | "too-large";

/** A document that is refused as a whole. A fault in one claim is a `Skip` instead. */
export class DocumentError extends Error {
  override readonly name = "DocumentError";
  /** "not-a-bundle" is sound JSON of some other kind; "malformed" is broken JSON, or a broken bundle or manifest. */
  readonly kind: DocumentErrorKind;

  constructor(kind: DocumentErrorKind, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}

const MAX_CLAIMS = 100_000;

/** Called before the claims are read: 16 MiB can hold millions of tiny ones. */
export function checkClaimCount(count: number): void {
  if (count > MAX_CLAIMS) {
    throw new DocumentError("too-large", "the document has more than the limit of 100,000 claims: split it");
  }
}

export type JsonObject = Readonly<Record<string, unknown>>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Many serializers write null for a field that is not set. */
export function isAbsent(value: unknown): value is null | undefined {
  return value === undefined || value === null;
}

/** A JSON value, made safe and short for a message. */
export function show(value: unknown): string {
  return value === undefined ? "missing" : showValue(value);
}

export function requiredText(value: unknown, field: string): string {
  if (typeof value === "string" && value !== "") return value;
  throw new DocumentError("malformed", `${field} is ${show(value)}: give a string that is not empty`);
}

export function requiredList(value: unknown, field: string): readonly unknown[] {
  if (Array.isArray(value)) return value;
  throw new DocumentError("malformed", `${field} is ${show(value)}: give a list`);
}

export function optionalList(value: unknown, field: string): readonly unknown[] {
  return isAbsent(value) ? [] : requiredList(value, field);
}
