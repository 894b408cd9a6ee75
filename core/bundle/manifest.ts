import { type Bundle, type Claim, invalidClaim } from "./bundle.js";
import {
  checkClaimCount,
  DocumentError,
  isAbsent,
  isObject,
  type JsonObject,
  requiredList,
  requiredText,
  show,
} from "./json-fields.js";
import { readClaims } from "./trust-bundle.js";

/** An entry's id is copied into each of its claims' ids, so it is bounded before that. */
const MAX_ENTRY_ID_LENGTH = 1024;

/** Gathers the bundles that are attached to a Flow run into one, under the run's own source. */
export function readManifest(manifest: JsonObject): Bundle {
  const runId = requiredText(manifest.run_id, "run_id");
  const source = `flow-run:${requiredText(manifest.definition_id, "definition_id")}:${runId}`;
  const claims: Claim[] = [];
  // An unreadable entry hides which claims it holds, and replacing would drop their deadlines.
  let replace = true;
  for (const [index, entry] of requiredList(manifest.evidence, "evidence").entries()) {
    try {
      for (const claim of readEntry(entry)) claims.push(claim);
    } catch (error) {
      if (!(error instanceof DocumentError) || error.kind !== "malformed") throw error;
      replace = false;
      const message = `evidence[${index}] cannot be read, so the run keeps its earlier deadlines: ${error.message}`;
      claims.push({ id: "", skip: invalidClaim(message) });
    }
    checkClaimCount(claims.length);
  }
  return { source, runId, claims, replace, fromManifest: true };
}

function readEntry(entry: unknown): Claim[] {
  if (!isObject(entry)) throw new DocumentError("malformed", `it is ${show(entry)}: give an object`);
  const { bundle } = entry;
  if (entry.superseded_by || (isAbsent(bundle) && entry.kind !== "trust.bundle")) return [];
  if (!isObject(bundle)) throw new DocumentError("malformed", `bundle is ${show(bundle)}: give a TrustBundle`);
  const entryId = requiredText(entry.id, "id");
  if (entryId.length > MAX_ENTRY_ID_LENGTH) {
    throw new DocumentError("malformed", `id ${show(entryId)} is longer than the limit of 1,024 bytes`);
  }
  const stale = staleClaimIds(entry.bundle_report);
  return readClaims(bundle, { needsEvent: true })
    .filter((claim) => !stale.has(claim.id))
    .map((claim) => ({ ...claim, id: `${entryId}/${claim.id}` }));
}

/** Flow has already acted on these; a fire would only cause a needless evaluation. */
export function staleClaimIds(report: unknown): Set<unknown> {
  const ids = new Set<unknown>();
  if (!isObject(report) || !Array.isArray(report.claims)) return ids;
  for (const claim of report.claims) {
    if (isObject(claim) && isObject(claim.freshness) && claim.freshness.stale === true) ids.add(claim.id);
  }
  return ids;
}
