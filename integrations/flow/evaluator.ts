import { formatDuration } from "../../core/schedule/duration.js";
import { EvaluationLog } from "./evaluation-log.js";
import type { Expiry } from "./expiry.js";
import { failureFor, handBack, type Refusal, refusalOf } from "./failures.js";
import type { Evaluate } from "./options.js";
import type { Needless } from "./result.js";
import { RunManifest } from "./run-manifest.js";
import { readRunEnd } from "./run-state.js";

/** A clock that is far behind may be stepped forward at any moment. */
const MAX_EARLY_RETRY_MS = 60_000;
const OVERRUN_RETRY_MS = 5000;

export interface EvaluatorSettings {
  readonly evaluate: Evaluate;
  readonly project: () => string;
  readonly nowMs: () => number;
  readonly timeoutMs: number;
  readonly wakeCompleted: boolean;
}

/** Answers the fires of one run, with one evaluation or none. */
export class Evaluator {
  readonly #settings: EvaluatorSettings;
  readonly #log = new EvaluationLog();
  /** The runs that Flow is working on, also past the time limit. */
  readonly #underWay = new Set<string>();

  constructor(settings: EvaluatorSettings) {
    this.#settings = settings;
  }

  /** Resolves when each has its answer. It never rejects. */
  async answer(runId: string, expiries: readonly Expiry[], giveUp: AbortSignal): Promise<void> {
    try {
      for (const expiry of expiries) this.#log.saw(expiry);
      if (this.#underWay.has(runId)) throw handBack(OVERRUN_RETRY_MS, "an earlier evaluation has not ended yet");
      const project = this.#settings.project();
      const needed = await this.#answerNeedless(runId, project, expiries);
      if (needed.length === 0) return;
      // Read last, so that the run has the least time to end before Flow is called.
      const end = await readRunEnd(project, runId);
      giveUp.throwIfAborted();
      if (end === undefined || (end === "run-completed" && this.#settings.wakeCompleted)) {
        await this.#evaluate(runId, project, needed, end, giveUp);
      } else for (const expiry of needed) expiry.resolve({ runId, evaluated: false, reason: end });
    } catch (error) {
      for (const expiry of expiries) expiry.reject(error);
    }
  }

  /** Returns the rest. */
  async #answerNeedless(runId: string, project: string, expiries: readonly Expiry[]): Promise<Expiry[]> {
    const nowMs = this.#settings.nowMs();
    const needed: Expiry[] = [];
    let manifest: Promise<RunManifest> | undefined;
    for (const expiry of expiries) {
      try {
        expiry.signal.throwIfAborted();
        // At the deadline itself a claim is still fresh. Sleeping here would hang a manual clock.
        if (nowMs <= expiry.fireAtMs) {
          const delayMs = Math.min(Math.ceil(expiry.fireAtMs - nowMs) + 1, MAX_EARLY_RETRY_MS);
          throw handBack(delayMs, "the runner's clock is not past the deadline");
        }
        if (expiry.fromManifest) manifest ??= RunManifest.read(project, runId);
        const verdict = expiry.fromManifest
          ? (await manifest)?.whyNeedless(expiry.claimId, expiry.fireAtMs)
          : undefined;
        const reason = verdict ?? (this.#log.covers(expiry) ? "already-evaluated" : undefined);
        if (reason) expiry.resolve({ runId, evaluated: false, reason });
        else needed.push(expiry);
      } catch (error) {
        expiry.reject(error);
      }
    }
    return needed;
  }

  async #evaluate(
    runId: string,
    project: string,
    expiries: readonly Expiry[],
    end: Needless | undefined,
    giveUp: AbortSignal,
  ): Promise<void> {
    const { evaluate, nowMs, timeoutMs } = this.#settings;
    const stop = new AbortController();
    const stopped = new Promise<never>((_, reject) => {
      stop.signal.addEventListener("abort", () => reject(stop.signal.reason));
    });
    const timer = setTimeout(
      () => stop.abort(new Error(`Flow did not finish within the time limit of ${formatDuration(timeoutMs)}`)),
      timeoutMs,
    );
    const onGiveUp = (): void => stop.abort(giveUp.reason);
    giveUp.addEventListener("abort", onGiveUp);

    this.#underWay.add(runId);
    const succeeded = this.#log.begin(runId, nowMs());
    const evaluation = evaluate(runId, project, stop.signal)
      .then(succeeded)
      .finally(() => this.#underWay.delete(runId));
    try {
      await Promise.race([evaluation, stopped]);
      for (const expiry of expiries) expiry.resolve({ runId, evaluated: true, fireCount: expiries.length });
    } catch (error) {
      const refusal = refusalOf(error);
      for (const expiry of expiries) {
        const reason = whyHarmless(refusal, expiry, end);
        if (reason) expiry.resolve({ runId, evaluated: false, reason });
      }
      // Reaches only those that have no answer yet.
      throw failureFor(error, nowMs() - expiries.reduce((atMs, { fireAtMs }) => Math.max(atMs, fireAtMs), 0));
    } finally {
      clearTimeout(timer);
      giveUp.removeEventListener("abort", onGiveUp);
    }
  }
}

/** Some of Flow's refusals only say that there was nothing to do. `end` is how the run had ended before the call. */
function whyHarmless(refusal: Refusal | undefined, expiry: Expiry, end: Needless | undefined): Needless | undefined {
  if (refusal === "canceled") return "run-canceled";
  if (refusal === "not-found" && !expiry.namesRun) return "no-run";
  return refusal === "no-gate" ? end : undefined;
}
