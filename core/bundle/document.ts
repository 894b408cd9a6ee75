import { holdsMoreValuesThan, inexactMessage, inexactNumbers, nestsDeeperThan, pathText } from "../json-text.js";
import { valueFault } from "../limits.js";
import { type Bundle, type Claim, invalidClaim } from "./bundle.js";
import { DocumentError, isAbsent, isObject, type JsonObject, requiredText, show } from "./json-fields.js";
import { readManifest } from "./manifest.js";
import { readClaims } from "./trust-bundle.js";

export const MAX_DOCUMENT_BYTES = 16 * 1024 * 1024;
const MAX_DEPTH = 64;
const MAX_VALUES = 2_000_000;
const EXPECTED = 'a TrustBundle (with "source" and "claims") or a Flow manifest (with "run_id" and "evidence")';

/**
 * Reads the JSON text of a TrustBundle or a Flow manifest. A claim that arms nothing comes back with
 * `skip`; a document that cannot be read at all throws a `DocumentError`.
 */
export function readDocument(text: string): Bundle {
  checkLimits(text);
  const document = parseJson(text.replace(/^\uFEFF/, ""));
  if (!isObject(document))
    throw new DocumentError("not-a-bundle", `the document is ${show(document)}, not ${EXPECTED}`);
  const bundle = readByKind(document, text);
  return { ...bundle, claims: skipRepeats(bundle.claims) };
}

function readByKind(document: JsonObject, text: string): Bundle {
  if (document.claims !== undefined) {
    return {
      source: requiredText(document.source, "source"),
      runId: isAbsent(document.runId) || document.runId === "" ? undefined : requiredText(document.runId, "runId"),
      claims: withPayloads(readClaims(document, { needsEvent: false }), document.claims as unknown[], text),
      withdraw: readWithdraw(document.withdraw),
    };
  }
  if (document.run_id !== undefined && document.evidence !== undefined) return readManifest(document);
  throw new DocumentError("not-a-bundle", `the document is not ${EXPECTED}`);
}

function readWithdraw(value: unknown): boolean | undefined {
  if (isAbsent(value) || typeof value === "boolean") return value ?? undefined;
  throw new DocumentError("malformed", `withdraw is ${show(value)}: give true or false`);
}

/** Gives each claim the payload that is written with it, or skips the claim if that cannot be kept as it is. */
function withPayloads(claims: Claim[], written: readonly unknown[], text: string): Claim[] {
  const payloads = written.map((claim) => (isObject(claim) ? claim.payload : undefined));
  if (payloads.every((payload) => payload === undefined)) return claims;
  const inexact = new Map<unknown, string>();
  for (const { path, text: digits } of inexactNumbers(text)) {
    const [list, index, field] = path;
    if (list !== "claims" || field !== "payload" || inexact.has(index)) continue;
    inexact.set(index, inexactMessage(pathText("", path.slice(2)), digits));
  }
  return claims.map((claim, index) => {
    if (claim.skip || payloads[index] === undefined) return claim;
    const payloadJson = JSON.stringify(payloads[index]);
    const overLimit = valueFault(payloadJson);
    const fault = inexact.get(index) ?? (overLimit && `payload: ${overLimit}`);
    return fault ? { id: claim.id, skip: invalidClaim(fault) } : { ...claim, payloadJson };
  });
}

function checkLimits(text: string): void {
  if (text.length > MAX_DOCUMENT_BYTES || new TextEncoder().encode(text).length > MAX_DOCUMENT_BYTES) {
    throw new DocumentError("too-large", "the document is larger than the limit of 16 MiB: split it");
  }
  if (nestsDeeperThan(text, MAX_DEPTH)) {
    throw new DocumentError("too-large", `the document is nested deeper than the limit of ${MAX_DEPTH} levels`);
  }
  if (holdsMoreValuesThan(text, MAX_VALUES)) {
    throw new DocumentError("too-large", "the document holds more than the limit of 2,000,000 values: split it");
  }
}

function parseJson(text: string): unknown {
  if (text.trim() === "") throw new DocumentError("malformed", `the document is empty: give ${EXPECTED}`);
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new DocumentError("malformed", `the document is not valid JSON: ${locate(cause as Error, text)}`, { cause });
  }
}

/** V8 reports an offset, which becomes a line and a column, or else quotes the text around the fault. */
function locate({ message }: Error, text: string): string {
  const offset = / (?:in JSON )?at position (\d+).*/.exec(message);
  if (offset === null) {
    return message.replace(/ is not valid JSON$/, "").replace(/[\p{Cc}\s]+/gu, " ");
  }
  const lines = text.slice(0, Number(offset[1])).split("\n");
  return `${message.slice(0, offset.index)} at line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
}

/** A claim holds one deadline, so of several with one id the last counts, and the others are reported. */
function skipRepeats(claims: readonly Claim[]): readonly Claim[] {
  const lastById = new Map<string, Claim>();
  for (const claim of claims) lastById.set(claim.id, claim);
  if (lastById.size === claims.length) return claims;
  const skip = invalidClaim("a later claim has the same id and takes this one's place: give each claim its own id");
  return claims.map((claim) => (claim.id === "" || lastById.get(claim.id) === claim ? claim : { id: claim.id, skip }));
}
