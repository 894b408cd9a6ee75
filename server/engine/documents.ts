import { type Bundle, DocumentError, readDocument } from "../../core/bundle/index.js";
import { invalid } from "../../core/errors.js";
import { checkLength, MAX_CLAIMS_PER_ARM } from "../../core/limits.js";

/**
 * The documents of an Arm, as bundles. Those that are read already pass as they are. Throws if the request, with its
 * `bundles`, has too many claims.
 */
export function readDocuments(bundles: readonly Bundle[], documents: readonly (string | Bundle)[]): Bundle[] {
  checkLength("bundles", bundles, MAX_CLAIMS_PER_ARM);
  checkLength("documents", documents, MAX_CLAIMS_PER_ARM);
  const read: Bundle[] = [];
  let claimCount = bundles.reduce((count, bundle) => count + bundle.claims.length, 0);
  for (const [index, document] of documents.entries()) {
    // Reading on could take a gigabyte, for a request that is refused anyway.
    if (claimCount > MAX_CLAIMS_PER_ARM) break;
    const bundle = typeof document === "string" ? readDocumentAt(document, index) : document;
    claimCount += bundle.claims.length;
    read.push(bundle);
  }
  if (claimCount > MAX_CLAIMS_PER_ARM) {
    throw invalid(`claims: the request has at least ${claimCount}; the limit is 100,000 in one Arm, so split it`);
  }
  return read;
}

function readDocumentAt(text: string, index: number): Bundle {
  try {
    return readDocument(text);
  } catch (error) {
    throw error instanceof DocumentError ? invalid(`documents[${index}]: ${error.message}`) : error;
  }
}
