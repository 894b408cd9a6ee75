import { invalid, TocsinError } from "../core/errors.js";
import { type JobLoss, lossText } from "../core/job/loss.js";
import { jobDraftOf } from "../core/job/message.js";
import type { Logger } from "../core/logger.js";
import { isTargetTopic, targetTopic } from "../core/targets.js";
import type { Job } from "../gen/tocsin/v1/job_pb.js";
import type { Engine } from "../server/engine/engine.js";
import { logFailures, type Runtime } from "./runtime.js";
import { PACT_ELSEWHERE, type Target, TargetWorkers } from "./target-workers.js";

/** What a jobs file defines. */
export interface JobSet {
  readonly jobs: readonly Job[];
  readonly targets: readonly Target[];
  /** The names of its Pact targets, which only a process of their own runs. */
  readonly pactTargets: readonly string[];
  /** Stored jobs whose id starts with this are deleted unless they are listed. Default: none are. */
  readonly prunePrefix?: string | undefined;
  /** Throws if the file has no section for jobs, as when it is cut short. That must not delete any. */
  requireJobs(): void;
  /** What to log once the jobs are applied. */
  warningsAt(nowMs: number): readonly string[];
  /** Rewrites a refusal of one of the jobs, so that it names the place in the file. */
  locate(error: unknown): unknown;
}

/** If so, not just anyone may call the sidecar, even where another process runs them. */
export function hasTargets({ targets, pactTargets }: JobSet): boolean {
  return targets.length + pactTargets.length > 0;
}

/** Only a warning, since "tocsin work" may run the target from another file. */
export function warnOfAlertTarget(engine: Engine, jobSet: JobSet | undefined, logger: Logger): void {
  const topic = engine.settings.alerts?.topic;
  if (topic === undefined) return;
  const targets = [...(jobSet?.targets.map(({ name }) => name) ?? []), ...(jobSet?.pactTargets ?? [])];
  if (targets.includes(topic)) {
    const message = `the alert topic is a target's name, so alerts will not reach it; give ${targetTopic(topic)}`;
    logger.warn({ alertTopic: topic }, message);
  } else if (isTargetTopic(topic) && !targets.map(targetTopic).includes(topic)) {
    const remedy = 'add it to the file of --jobs, or alerts wait until "tocsin work" runs it';
    logger.warn(
      { alertTopic: topic, targets: targets.slice(0, 20) },
      `the alert topic names no target of this sidecar; ${remedy}`,
    );
  }
}

export async function applyJobs(engine: Engine, { jobs, prunePrefix, locate }: JobSet, logger: Logger): Promise<void> {
  try {
    const drafts = jobs.map((job, index) => jobDraftOf(job, `jobs[${index}]`));
    for (const outcome of await engine.jobs.apply(drafts, { prunePrefix })) {
      if (outcome.action === "deleted") logLoss(outcome.loss, logger);
    }
  } catch (error) {
    throw locate(error);
  }
}

function logLoss(loss: JobLoss, logger: Logger): void {
  const dropped = lossText(loss);
  if (dropped)
    logger.warn({ job: loss.jobId, dropped }, "a job that is not in the file was deleted with work or a pause");
}

/** The jobs file of a running sidecar: its jobs have been applied, and this runs its targets. */
export class RunningJobSet {
  readonly #engine: Engine;
  readonly #workers: TargetWorkers;
  readonly #mayRunTargets: boolean;
  readonly #logger: Logger;
  /** The jobs that this process has put, and not yet deleted. */
  readonly #ids: Set<string>;

  constructor(runtime: Runtime, applied: JobSet, mayRunTargets: boolean, logger: Logger) {
    const logFailure = logFailures(logger);
    const onError = (error: unknown, fire?: unknown) => fire ?? logFailure(error);
    this.#engine = runtime.engine;
    this.#mayRunTargets = mayRunTargets;
    this.#logger = logger;
    this.#ids = new Set(applied.jobs.map(({ id }) => id));
    this.#workers = new TargetWorkers((handler, plan) => {
      const worker = runtime.startWorker({ ...plan, handler, dryRuns: true, onError });
      return (timeoutMs) => runtime.stopWorker(worker, timeoutMs);
    }, logger);
    this.#run(applied);
  }

  /** Moves to a new version of the file. If that is refused, nothing has changed. */
  async replace(next: JobSet): Promise<void> {
    if (hasTargets(next) && !this.#mayRunTargets) {
      throw invalid("the file has targets, which any local process could set off; restart, so that a token is made");
    }
    if (this.#ids.size > 0) next.requireJobs();
    await applyJobs(this.#engine, next, this.#logger);
    this.#run(next);
    const listed = new Set(next.jobs.map(({ id }) => id));
    const dropped = [...this.#ids].filter((id) => !listed.has(id));
    for (const id of listed) this.#ids.add(id);
    await Promise.all(dropped.map((id) => this.#delete(id)));
  }

  close(): Promise<void> {
    return this.#workers.close();
  }

  #run({ targets, pactTargets, warningsAt }: JobSet): void {
    const nowMs = this.#engine.transactor.clock.nowMs();
    for (const problem of warningsAt(nowMs)) this.#logger.warn({ problem }, "a calendar needs attention");
    this.#workers.update(targets);
    if (pactTargets.length > 0) this.#logger.info({ targets: pactTargets }, PACT_ELSEWHERE);
  }

  async #delete(id: string): Promise<void> {
    try {
      logLoss(await this.#engine.jobs.delete(id), this.#logger);
      this.#logger.info({ job: id }, "deleted a job that left the file");
    } catch (error) {
      // There is none if it has been pruned or renamed.
      if (!(error instanceof TocsinError && error.code === "not_found")) {
        return this.#logger.error({ job: id, err: error }, "a job that left the file is not deleted; reload again");
      }
    }
    this.#ids.delete(id);
  }
}
