// Runs the targets of a jobs file, in the sidecar or against one, and follows the file as it changes.
//
// A named target has a worker of its own, so its backlog waits in the store and holds up no other. Inline targets may
// number thousands, and each subscription costs a stream and, on PostgreSQL, four queries a second. So a hundred of
// them share a worker that has a slot for everything that they may run at once. A fire whose target is at its limit is
// handed back, which keeps one target from taking the slots of the rest.
//
// A worker looks its handler up for each fire, so a changed command or URL needs no new worker. One that a change does
// make obsolete takes no more fires, and stays for as long as its handlers run.

import { type FireContext, type FireHandler, RetryLater } from "../client/worker/handler.js";
import { MAX_BATCH, MAX_DELAY_MS, MAX_TOPICS } from "../core/limits.js";
import type { Logger } from "../core/logger.js";
import { type DeclaredTarget, targetTopic } from "../core/targets.js";
import type { Fire } from "../gen/tocsin/v1/fire_pb.js";

const STOP_TIMEOUT_MS = 20_000;
const BUSY_RETRY_MS = 1000;

/** What a process logs of the Pact targets in its file, unless it is their executor. */
export const PACT_ELSEWHERE = 'Pact targets are not run here; their fires wait for "tocsin work FILE --journal DIR"';

/** A target that is ready to run: its secrets are read. */
export interface Target extends DeclaredTarget {
  readonly handler: FireHandler;
  readonly concurrency: number;
  /** It is written in its job, and named after that. */
  readonly isInline: boolean;
  /** It runs a command or uses a secret, so not just anyone may be able to set it off. */
  readonly needsGuard: boolean;
}

interface WorkerPlan {
  readonly topics: string[];
  readonly targets: DeclaredTarget[];
  readonly concurrency: number;
}

/** Returns how to stop the worker: it starts no more handlers, and waits up to the timeout for those that run. */
export type StartWorker = (handler: FireHandler, plan: WorkerPlan) => (timeoutMs: number) => Promise<void>;

export class TargetWorkers {
  readonly #startWorker: StartWorker;
  readonly #logger: Logger;
  /** By their plan, as JSON. */
  readonly #workers = new Map<string, ReturnType<StartWorker>>();
  readonly #retiring = new Set<Promise<void>>();
  /** The handlers that are running, by topic, in whichever worker. */
  readonly #runs = new Map<string, Set<AbortController>>();
  #targetsByTopic = new Map<string, Target>();

  constructor(startWorker: StartWorker, logger: Logger) {
    this.#startWorker = startWorker;
    this.#logger = logger;
  }

  /** Runs these targets from here on. Handlers that are running go on undisturbed. */
  update(targets: readonly Target[]): void {
    this.#targetsByTopic = new Map(targets.map((target) => [targetTopic(target.name), target]));
    const plans = new Map(plansFor(targets).map((plan) => [keyOf(plan), plan]));
    for (const [key, stop] of this.#workers) {
      if (plans.has(key)) continue;
      this.#workers.delete(key);
      const stopped: Promise<void> = stop(MAX_DELAY_MS).finally(() => this.#retiring.delete(stopped));
      this.#retiring.add(stopped);
    }
    for (const [key, plan] of plans) {
      if (!this.#workers.has(key)) this.#workers.set(key, this.#startWorker(this.#handle, plan));
    }
  }

  /** Waits for the handlers that run. Those that outlast the timeout are aborted, and their failure is recorded. */
  async close(timeoutMs = STOP_TIMEOUT_MS): Promise<void> {
    this.update([]);
    const timer = setTimeout(() => {
      for (const runs of this.#runs.values()) for (const run of runs) run.abort(new Error("Tocsin is stopping"));
    }, timeoutMs);
    await Promise.all(this.#retiring).finally(() => clearTimeout(timer));
  }

  readonly #handle = async (fire: Fire, { signal }: FireContext): Promise<unknown> => {
    const target = this.#targetsByTopic.get(fire.topic);
    const runs = this.#runs.get(fire.topic) ?? new Set();
    if (!target || runs.size >= target.concurrency) throw new RetryLater(BUSY_RETRY_MS);
    const run = new AbortController();
    signal.addEventListener("abort", () => run.abort(signal.reason));
    this.#runs.set(fire.topic, runs.add(run));
    try {
      return await target.handler(fire, { signal: run.signal });
    } catch (error) {
      const fields = { target: target.name, fire: fire.id, attempt: fire.attempt, cause: (error as Error).message };
      if (!(error instanceof RetryLater)) this.#logger.warn(fields, "a target failed");
      throw error;
    } finally {
      runs.delete(run);
      if (runs.size === 0) this.#runs.delete(fire.topic);
    }
  };
}

function keyOf(plan: WorkerPlan): string {
  return JSON.stringify(plan, (_, value) => (typeof value === "bigint" ? String(value) : value));
}

function plansFor(targets: readonly Target[]): WorkerPlan[] {
  const groups = targets.filter(({ isInline }) => !isInline).map((target) => [target]);
  const inline = targets.filter(({ isInline }) => isInline);
  while (inline.length > 0) groups.push(inline.splice(0, MAX_TOPICS));
  return groups.map((group) => {
    const slots = group.reduce((sum, { concurrency }) => sum + concurrency, 0);
    return {
      topics: group.map(({ name }) => targetTopic(name)),
      targets: group.map(({ name, kind, pact }) => ({ name, kind, ...(pact && { pact }) })),
      concurrency: Math.min(slots, MAX_BATCH),
    };
  });
}
