import type { UnaryContext } from "../auth/authorize.js";

// Version, trace id, parent id and flags. The version ff and ids of all zeros are invalid.
const TRACEPARENT = /^(?!ff)([0-9a-f]{2})-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?$/;

/** The call's W3C trace context, as version 00. An invalid one is ignored, as the standard asks. */
export function traceparentOf({ requestHeader }: UnaryContext): string | undefined {
  const [, version, fields, laterFields] = TRACEPARENT.exec(requestHeader.get("traceparent") ?? "") ?? [];
  if (fields === undefined || (version === "00" && laterFields !== undefined)) return undefined;
  return `00-${fields}`;
}
