import { noDeadline, type Skip } from "./bundle.js";
import { readDate } from "./dates.js";
import { isAbsent, isObject, type JsonObject, show } from "./json-fields.js";

/** What the events say of a claim. An unreadable `verifiedAtMs` matters only to a span that starts there. */
export type Verification = { verifiedAtMs: number | Skip } | Skip;

interface LatestEvent {
  event: JsonObject;
  index: number;
  createdAtMs: number;
}

/** For each claim id that has events, the verdict of the latest one. On a tie the first counts. */
export function verificationsByClaimId(events: readonly unknown[]): Map<string, Verification> {
  const verifications = new Map<string, Verification>();
  const latestByClaimId = new Map<string, LatestEvent>();
  for (const [index, event] of events.entries()) {
    if (!isObject(event) || typeof event.claimId !== "string" || verifications.has(event.claimId)) continue;
    const createdAtMs = readDate(event.createdAt, `events[${index}].createdAt`, "down");
    if (typeof createdAtMs !== "number") {
      // This event might be the latest, so none of the claim's events can be trusted to be.
      verifications.set(event.claimId, createdAtMs);
      latestByClaimId.delete(event.claimId);
    } else if (createdAtMs > (latestByClaimId.get(event.claimId)?.createdAtMs ?? -Infinity)) {
      latestByClaimId.set(event.claimId, { event, index, createdAtMs });
    }
  }
  for (const [claimId, latest] of latestByClaimId) verifications.set(claimId, verdictOf(latest));
  return verifications;
}

function verdictOf({ event, index }: LatestEvent): Verification {
  if (event.type === "invalidation") return noDeadline("the claim's latest event is an invalidation");
  if (event.status !== "verified") {
    return noDeadline(`the status of the claim's latest event is ${show(event.status)}, not "verified"`);
  }
  const field = isAbsent(event.verifiedAt) ? "createdAt" : "verifiedAt";
  return { verifiedAtMs: readDate(event[field], `events[${index}].${field}`, "up") };
}
