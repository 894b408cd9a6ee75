import { MAX_INSTANT_MS, MIN_INSTANT_MS } from "../schedule/instant.js";

/** Why a claim arms nothing. "no-deadline" removes the claim's pending deadline; "invalid" keeps it. */
export interface Skip {
  reason: "no-deadline" | "invalid";
  message: string;
}

export interface Claim {
  id: string;
  /** Takes precedence over the ttl. */
  expiresAtMs?: number | undefined;
  ttlSeconds?: number | undefined;
  /** Where the ttl starts. Default: the time of arming. */
  ttlFromMs?: number | undefined;
  /** Handed to its fire. */
  payloadJson?: string | undefined;
  /** Set when reading the claim has already shown that it arms nothing. */
  skip?: Skip | undefined;
}

export interface Bundle {
  source: string;
  /** Default: derived from the source, see `runIdOf`. */
  runId?: string | undefined;
  claims: readonly Claim[];
  /** Whether the source's claims that are not listed lose their deadlines. Default: false. */
  replace?: boolean | undefined;
  /** Whether the undelivered fires that it outdates are skipped. Default: false. */
  withdraw?: boolean | undefined;
  /** The topic of its fires. Default: that of the request. */
  topic?: string | undefined;
  /** Whether this was read from a Flow manifest. Default: false. */
  fromManifest?: boolean | undefined;
}

const FLOW_RUN_PREFIX = "flow-run:";

export function invalidClaim(message: string): Skip {
  return { reason: "invalid", message };
}

export function noDeadline(message: string): Skip {
  return { reason: "no-deadline", message };
}

const EMPTY_ID = invalidClaim("id is empty: give the claim an id");
const TIMELESS = noDeadline("the claim has neither expiresAt nor ttlSeconds");

/** When the claim's deadline is due, in epoch milliseconds, or why it has none. */
export function deadlineOf(claim: Claim, armedAtMs: number): number | Skip {
  if (claim.skip !== undefined) return claim.skip;
  if (claim.id === "") return EMPTY_ID;
  const { expiresAtMs, ttlSeconds } = claim;
  if (ttlSeconds !== undefined && !(Number.isInteger(ttlSeconds) && ttlSeconds >= 0)) {
    return invalidClaim(`ttlSeconds is ${ttlSeconds}: give a whole number of seconds, 0 or more`);
  }
  if (expiresAtMs !== undefined) return withinYears(expiresAtMs, "expiresAt");
  if (ttlSeconds === undefined) return TIMELESS;
  return withinYears((claim.ttlFromMs ?? armedAtMs) + ttlSeconds * 1000, "the end of ttlSeconds");
}

export function withinYears(fireAtMs: number, what: string): number | Skip {
  if (fireAtMs >= MIN_INSTANT_MS && fireAtMs <= MAX_INSTANT_MS) return fireAtMs;
  const side = fireAtMs < MIN_INSTANT_MS ? "before 1970" : "after 9999";
  return invalidClaim(`${what} is ${side}: a deadline must lie in the years 1970 to 9999`);
}

/** The bundle's own run id; else the last part of a `flow-run:…` source; else the source. */
export function runIdOf({ source, runId }: Bundle): string {
  if (runId) return runId;
  return source.startsWith(FLOW_RUN_PREFIX) ? source.slice(source.lastIndexOf(":") + 1) : source;
}
