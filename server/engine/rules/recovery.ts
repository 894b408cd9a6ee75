import { errorGroupOf } from "../../../core/error-group.js";
import type { FireRecord } from "../records.js";
import { searchFor } from "../search.js";
import type { FireFilter } from "../store.js";
import { postpone, recover, skip } from "./delivery.js";
import { TICKET_WANTED, withTicket } from "./retry-line.js";

/** A store's filter, and those that no index serves. A fire must pass all that are given. */
export interface FireQuery extends Omit<FireFilter, "fromId"> {
  /** Of `firedAtMs`, both included. */
  readonly startAtMs?: number | undefined;
  readonly endAtMs?: number | undefined;
  readonly claimId?: string | undefined;
  readonly sourceContains?: string | undefined;
  readonly errorContains?: string | undefined;
  readonly errorGroup?: string | undefined;
}

/** Tests a fire against the part of a query that a store's filter leaves. */
export function matcherOf(query: FireQuery): (fire: FireRecord) => boolean {
  const { startAtMs = 0, endAtMs = Number.POSITIVE_INFINITY, claimId, errorGroup } = query;
  const inSource = searchFor("sourceContains", query.sourceContains ?? "");
  const inError = searchFor("errorContains", query.errorContains ?? "");
  return ({ firedAtMs, deadline, error }) =>
    firedAtMs >= startAtMs &&
    firedAtMs <= endAtMs &&
    (claimId === undefined || deadline?.claimId === claimId) &&
    (!inSource || inSource.accepts(deadline?.source ?? "")) &&
    (!inError || inError.accepts(error ?? "")) &&
    (errorGroup === undefined || (error !== undefined && errorGroupOf(error) === errorGroup));
}

/** How the fires of one recovery are paced. */
export interface Spread {
  readonly startMs: number;
  readonly spanMs: number;
  readonly count: number;
}

/** Offers a failed fire again when its turn comes. `place` counts from 0, for the oldest. */
export function recoverInTurn(fire: FireRecord, place: number, spread: Spread, nowMs: number): FireRecord {
  const { startMs, spanMs, count } = spread;
  const delayMs = Math.floor((spanMs * Math.min(place, count - 1)) / count);
  const retried = withTicket(recover(fire, undefined, nowMs), TICKET_WANTED);
  // The time that earlier slices took counts towards the delay. A clock that was set back does not add to it.
  return postpone(retried, delayMs - Math.max(0, nowMs - startMs), nowMs);
}

/** Gives up a failed fire. It keeps its error, and is the proof that its deadline fired like any other. */
export function discard(fire: FireRecord, nowMs: number): FireRecord {
  return skip(fire, "discarded", nowMs);
}
