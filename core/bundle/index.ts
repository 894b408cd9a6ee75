export { type Bundle, type Claim, deadlineOf, runIdOf, type Skip } from "./bundle.js";
export { MAX_DOCUMENT_BYTES, readDocument } from "./document.js";
export { DocumentError } from "./json-fields.js";
