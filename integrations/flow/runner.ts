import { resolve } from "node:path";
import { setImmediate, setTimeout } from "node:timers/promises";
import { checkKeys, invalid, spanMs, wholeNumber } from "../../client/arguments.js";
import type { FireContext } from "../../client/worker/handler.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { Evaluator } from "./evaluator.js";
import { expiryOf } from "./expiry.js";
import { badRunId } from "./failures.js";
import { findFlow } from "./find-flow.js";
import type { FlowRunnerOptions } from "./options.js";
import type { FlowResult } from "./result.js";
import { isRunId } from "./run-manifest.js";
import { RunQueue } from "./run-queue.js";

const MAX_FIRES_AT_HAND = 10_000;
const GATHER_PAUSE_MS = 50;
const MAX_SPAN_MS = 86_400_000;
const OPTIONS = ["cwd", "mode", "command", "evaluateRun", "timeout", "concurrency", "wakeCompleted", "topic", "clock"];

/** A fire handler that has Flow evaluate the runs whose claims expired. */
export interface FlowRunner {
  (fire: Fire, context: FireContext): Promise<FlowResult>;
  /** Subscribe with these. They let the runner see all the fires of a run together; it bounds evaluations itself. */
  readonly subscribeOptions: { readonly topics: readonly string[]; readonly concurrency: number };
  /** Hands back the fires that wait, and lets evaluations under way finish for `timeout` (default 15 s). */
  close(options?: { timeout?: string | number }): Promise<void>;
}

/** Rejects if Flow cannot be found. */
export async function createFlowRunner(options: FlowRunnerOptions = {}): Promise<FlowRunner> {
  checkKeys(options, "options", OPTIONS);
  const cwd = resolve(options.cwd ?? ".");
  return createRunnerFor(() => cwd, options);
}

/** `project` is asked before each evaluation, since a watched folder may only later turn out to be one. */
export async function createRunnerFor(project: () => string, options: FlowRunnerOptions): Promise<FlowRunner> {
  const { clock, topic = "deadlines", wakeCompleted = false } = options;
  const concurrency = wholeNumber(options.concurrency ?? 4, "concurrency", 1, 1000);
  const timeoutMs = timerMs(options.timeout ?? "2m", 1);
  if (clock !== undefined && typeof clock.nowMs !== "function") throw invalid("clock", clock, "give it a nowMs()");
  if (typeof wakeCompleted !== "boolean") throw invalid("wakeCompleted", wakeCompleted, "use true or false");
  const evaluate = await findFlow(options, project());

  const nowMs = (): number => clock?.nowMs() ?? Date.now();
  const evaluator = new Evaluator({ evaluate, project, timeoutMs, nowMs, wakeCompleted });
  const queue = new RunQueue({
    concurrency,
    // A host's clock may be a manual one, and a simulated week must not cost a real wait at each step.
    pause: clock ? () => setImmediate() : () => setTimeout(GATHER_PAUSE_MS),
    answer: (runId, expiries, giveUp) => evaluator.answer(runId, expiries, giveUp),
  });
  const handler = (fire: Fire, { signal }: FireContext): Promise<FlowResult> =>
    new Promise((resolve, reject) => {
      const expiry = expiryOf(fire, { signal, resolve, reject });
      if (isRunId(expiry.runId)) queue.add(expiry);
      else if (!expiry.namesRun) resolve({ runId: expiry.runId, evaluated: false, reason: "no-run" });
      else reject(badRunId(expiry.runId));
    });
  return Object.assign(handler, {
    subscribeOptions: { topics: [topic], concurrency: MAX_FIRES_AT_HAND },
    async close(closeOptions: { timeout?: string | number } = {}) {
      checkKeys(closeOptions, "options", ["timeout"]);
      return queue.close(timerMs(closeOptions.timeout ?? "15s", 0));
    },
  });
}

function timerMs(timeout: string | number, minMs: number): number {
  const ms = spanMs(timeout, "timeout");
  if (ms >= minMs && ms <= MAX_SPAN_MS) return ms;
  throw invalid("timeout", timeout, `use ${minMs}ms to 1d`);
}
