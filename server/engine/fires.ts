import { invalid, quote, TocsinError } from "../../core/errors.js";
import {
  checkId,
  checkLength,
  checkSpan,
  checkValue,
  idFault,
  MAX_ACK_TIMEOUT_MS,
  MAX_BATCH,
  MAX_DELAY_MS,
  MAX_ERROR_CHARACTERS,
} from "../../core/limits.js";
import { isFireId } from "./fire-ids.js";
import { type FailureGroups, FireSearch } from "./fire-search.js";
import { type FireRecord, isDryRun } from "./records.js";
import { type Recovery, type RecoveryReport, recoverFires } from "./recover-fires.js";
import { reviseFires } from "./revise-fires.js";
import { type Ack, acknowledge, extend, isHeld, recover } from "./rules/delivery.js";
import type { FireQuery } from "./rules/recovery.js";
import type { Page, PageRequest } from "./store.js";
import { reaches, type TopicLimit, within } from "./topic-limit.js";
import type { Transactor } from "./transactor.js";

export interface Extension {
  readonly fireId: string;
  readonly attempt?: number | undefined;
}

/** What subscribers and operators do to fires. */
export class Fires {
  readonly #transactor: Transactor;

  constructor(transactor: Transactor) {
    this.#transactor = transactor;
  }

  /** Returns the ids that match no fire. */
  async ack(acks: readonly Ack[], limit?: TopicLimit): Promise<string[]> {
    checkLength("acks", acks, MAX_BATCH);
    return reviseFires(this.#transactor, acks.map(checkedAck), (fire, ack, nowMs) =>
      reaches(limit, fire.topic) ? acknowledge(fire, ack, nowMs) : undefined,
    );
  }

  /** Returns the ids of the fires that are not held as given. */
  async extend(extensions: readonly Extension[], ackTimeoutMs?: number, limit?: TopicLimit): Promise<string[]> {
    checkLength("fires", extensions, MAX_BATCH);
    for (const [index, extension] of extensions.entries()) checkReference("fires", index, extension);
    if (ackTimeoutMs !== undefined) checkSpan("ackTimeout", ackTimeoutMs, 1, MAX_ACK_TIMEOUT_MS);
    return reviseFires(this.#transactor, extensions, (fire, { attempt }, nowMs) =>
      reaches(limit, fire.topic) && isHeld(fire, attempt) ? extend(fire, ackTimeoutMs, nowMs) : undefined,
    );
  }

  async recover(
    fireId: string,
    resultJson?: string,
    expectedAttempt?: number,
    limit?: TopicLimit,
  ): Promise<FireRecord> {
    checkId("fireId", fireId);
    checkValue("result", resultJson);
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const before = found(fireId, isFireId(fireId) ? within(limit, await transaction.lockFires([fireId])) : []);
      if (before.state !== "failed" || isDryRun(before)) {
        const message = `fireId: ${quote(fireId)} is ${isDryRun(before) ? "a dry run" : before.state}; only a failed fire can be recovered`;
        throw new TocsinError("failed_precondition", message);
      }
      if (before.attempt !== (expectedAttempt ?? before.attempt)) {
        const message = `expectedAttempt: is ${expectedAttempt}, but ${quote(fireId)} has failed at attempt ${before.attempt}; look at it again`;
        throw new TocsinError("failed_precondition", message);
      }
      const after = recover(before, resultJson, nowMs);
      changes.fires.push({ before, after });
      return after;
    });
  }

  async get(fireId: string, limit?: TopicLimit): Promise<FireRecord> {
    checkId("fireId", fireId);
    return found(fireId, isFireId(fireId) ? within(limit, await this.#transactor.store.readFires([fireId])) : []);
  }

  /** See `FireSearch.page`. */
  async list(query: FireQuery, page: PageRequest, limit?: TopicLimit): Promise<Page<FireRecord>> {
    return new FireSearch(this.#transactor.store, query, limit).page(page);
  }

  async groupFailures(query: FireQuery, limit?: TopicLimit): Promise<FailureGroups> {
    return new FireSearch(this.#transactor.store, { ...query, state: "failed" }, limit).groups();
  }

  recoverMany(recovery: Recovery, limit?: TopicLimit, signal?: AbortSignal): Promise<RecoveryReport> {
    return recoverFires(this.#transactor, recovery, limit, signal);
  }
}

function found(fireId: string, [fire]: readonly FireRecord[]): FireRecord {
  if (fire) return fire;
  throw noSuchFire(fireId);
}

export function noSuchFire(fireId: string): TocsinError {
  return new TocsinError("not_found", `fireId: there is no fire ${quote(fireId)}; it may be past retention`);
}

function checkReference(list: string, index: number, { fireId, attempt = 0 }: Extension): void {
  if (fireId === "" || idFault(fireId)) checkId(`${list}[${index}].fireId`, fireId);
  if (attempt < 0) throw invalid(`${list}[${index}].attempt: ${attempt} is negative; give the fire's attempt`);
}

function checkedAck(ack: Ack, index: number): Ack {
  checkReference("acks", index, ack);
  const { error, permanent, resultJson, retryAfterMs } = ack;
  if (resultJson !== undefined) checkValue(`acks[${index}].result`, resultJson);
  if (permanent && error === undefined) {
    throw invalid(`acks[${index}].permanent: is set without an error; set "failed", or say in "error" what went wrong`);
  }
  if (ack.conclusive && (retryAfterMs !== undefined || (error !== undefined && !permanent))) {
    throw invalid(`acks[${index}].conclusive: is for a success or a permanent error; leave it out, or end the fire`);
  }
  if (ack.backoffMs !== undefined) {
    checkSpan(`acks[${index}].backoff`, ack.backoffMs, 0, MAX_DELAY_MS);
    if (error === undefined)
      throw invalid(`acks[${index}].backoff: is set without an error; use retryAfter to hand back`);
  }
  if (retryAfterMs !== undefined) {
    checkSpan(`acks[${index}].retryAfter`, retryAfterMs, 0, MAX_DELAY_MS);
    if (error !== undefined || resultJson !== undefined) {
      throw invalid(`acks[${index}].retryAfter: hands a fire back untouched, so leave out its error and result`);
    }
  }
  return error === undefined ? ack : { ...ack, error: error.slice(0, MAX_ERROR_CHARACTERS).toWellFormed() };
}
