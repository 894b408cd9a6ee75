// Works through the journal's open entries, for which no fire may ever come: the job was deleted, kills used up the
// attempts, or a restore forgot the fire. It takes pending commands to their outcome, and closes an entry once the
// sidecar has the result on every fire that the key came with.
//
// It never makes a command. Only a delivery shows that a fire is still wanted, so the next step of a plan is left to
// that. If none of the entry's fires can be delivered any more, the plan stops there until one is recovered.

import { setTimeout as sleep } from "node:timers/promises";
import { type Client, Code, ConnectError } from "@connectrpc/connect";
import { encodeResult } from "../../client/json-value.js";
import type { PactResult } from "../../core/pact/result.js";
import { type Fire, FireState } from "../../gen/tocsin/v1/fire_pb.js";
import type { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { DEFAULT_POLL_INTERVAL_MS } from "./delivery.js";
import type { Entry } from "./journal/entry.js";
import { Overtaken } from "./journal/journal.js";
import { errorOf, refusedResult, resultOf } from "./report.js";
import { auditOutcomes, track, type Workplace } from "./tracker.js";

const CONCURRENCY = 8;

export type Fires = Pick<Client<typeof FireService>, "ack" | "getFire">;

export class Follower {
  readonly #work: Workplace;
  /** By key, when an entry is next worth a look, by `performance.now()`. */
  readonly #dueAtMs = new Map<string, number>();

  constructor(work: Workplace) {
    this.#work = work;
  }

  /** Spares the node a second series of polls for an entry whose fire keeps being delivered here. */
  putOff(key: string, delayMs: number): void {
    this.#dueAtMs.set(key, performance.now() + delayMs);
  }

  /** Resolves when the signal has aborted and the work under way has stopped. */
  async run(fires: Fires, signal: AbortSignal): Promise<void> {
    const visits = new Map<string, Promise<unknown>>();
    while (!signal.aborted) {
      try {
        const markers = await this.#work.journal.markers();
        for (const [key, dueAtMs] of this.#dueAtMs) if (dueAtMs <= performance.now()) this.#dueAtMs.delete(key);
        for (const [key, numbers] of markers) {
          if (visits.size >= CONCURRENCY) await Promise.race(visits.values());
          if (signal.aborted || visits.has(key) || this.#dueAtMs.has(key)) continue;
          const visit = this.#visit(key, numbers, fires, signal).catch(
            (error) => signal.aborted || this.#work.warn(key, error),
          );
          visits.set(
            key,
            visit.finally(() => visits.delete(key)),
          );
        }
      } catch (error) {
        if (!signal.aborted) this.#work.warn("", error);
      }
      const intervals = [...this.#work.targets().values()].map(({ settings }) => settings.pollIntervalMs);
      await sleep(Math.min(DEFAULT_POLL_INTERVAL_MS, ...intervals), undefined, { signal }).catch(() => {});
    }
    await Promise.all(visits.values());
  }

  /** It reads again when overtaken, also if the entry is closed by then, since its own ack may have been out of date. */
  async #visit(key: string, markers: readonly number[], fires: Fires, signal: AbortSignal): Promise<void> {
    for (;;) {
      signal.throwIfAborted();
      try {
        return await this.#advance(await this.#work.journal.read(key), markers, fires, signal);
      } catch (error) {
        if (!(error instanceof Overtaken)) throw error;
      }
    }
  }

  async #advance(entry: Entry, markers: readonly number[], fires: Fires, signal: AbortSignal): Promise<void> {
    const work = this.#work;
    if (entry.pending) {
      const target = work.targets().get(entry.pending.command.target);
      if (target) this.putOff(entry.key, target.settings.pollIntervalMs);
      await track(work, entry, signal);
      if (entry.pending) return;
    }
    const known = await firesOf(entry, fires, signal);
    const isWanted = known.some(({ state }) => state === FireState.WAITING || state === FireState.DELIVERED);
    if (entry.allowsCommand && isWanted) return;
    const { plan, submissions } = entry;
    if (plan && submissions.length > 0 && entry.allowsCommand && !entry.hasFailed && !entry.refusal) {
      const result = refusedResult(plan, plan.steps[entry.successes]?.name, "its fire ended before this step began");
      await work.journal.append(entry, { type: "refusal", target: plan.target, mode: plan.mode, result });
    }
    if (submissions.length > 0) await record(resultOf(entry) as PactResult, known, fires, signal);
    if (await auditOutcomes(work, entry, signal)) await work.journal.closeEntry(entry, markers);
  }
}

/** Less those that the sidecar does not have, as after a restore or retention. */
async function firesOf({ fireIds }: Entry, fires: Fires, signal: AbortSignal): Promise<Fire[]> {
  const known: Fire[] = [];
  for (const fireId of fireIds) {
    try {
      known.push((await fires.getFire({ fireId }, { signal })).fire as Fire);
    } catch (error) {
      if (ConnectError.from(error).code !== Code.NotFound) throw error;
    }
  }
  return known;
}

async function record(result: PactResult, known: readonly Fire[], fires: Fires, signal: AbortSignal): Promise<void> {
  const error = errorOf(result);
  // A failure is not recorded a second time, which could fail the fire just as a person has recovered it.
  const behind = known.filter(
    (fire) => fire.state !== FireState.DONE && !(fire.state === FireState.FAILED && fire.error === error),
  );
  if (behind.length === 0) return;
  const outcome = { result: encodeResult(result).value, error, permanent: error !== undefined, conclusive: true };
  await fires.ack({ acks: behind.map(({ id }) => ({ fireId: id, ...outcome })) }, { signal });
}
