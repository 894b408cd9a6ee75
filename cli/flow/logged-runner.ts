import { Code, ConnectError } from "@connectrpc/connect";
import { type FireContext, PermanentError, RetryLater } from "../../client/worker/handler.js";
import type { Logger } from "../../core/logger.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { createRunnerFor, type FlowRunner } from "../../integrations/flow/runner.js";
import { CommandFailure, ExitCode } from "../failure.js";
import type { RunnerFlags } from "./flags.js";

/** The runner that the flags describe, with a log line for each fire. */
export async function createLoggedRunner(
  flags: RunnerFlags & { topic?: string },
  project: () => string,
  logger: Logger,
): Promise<FlowRunner> {
  const runner = await createRunnerFor(project, {
    mode: flags.flowMode,
    command: flags.flowCmd,
    timeout: flags.flowTimeout,
    concurrency: flags.flowConcurrency,
    wakeCompleted: flags.wakeCompleted,
    topic: flags.topic,
  }).catch((cause: unknown) => {
    const { code, rawMessage } = ConnectError.from(cause);
    throw new CommandFailure(code === Code.InvalidArgument ? ExitCode.badInput : ExitCode.failure, rawMessage, {
      cause,
    });
  });

  async function handler(fire: Fire, context: FireContext): ReturnType<FlowRunner> {
    const deadline = fire.timer.case === "deadline" ? fire.timer.value : undefined;
    const fields = { fireId: fire.id, attempt: fire.attempt, runId: deadline?.runId, claimId: deadline?.claimId };
    try {
      const result = await runner(fire, context);
      logger.info({ ...fields, ...result }, result.evaluated ? "evaluated" : "no evaluation needed");
      return result;
    } catch (error) {
      const cause = error instanceof Error ? error.message : String(error);
      if (error instanceof RetryLater) logger.info({ ...fields, cause, retryInMs: error.delayMs }, "handed back");
      else if (error instanceof PermanentError) logger.error({ ...fields, cause }, "failed for good");
      else logger.warn({ ...fields, cause }, "attempt failed");
      throw error;
    }
  }
  return Object.assign(handler, { subscribeOptions: runner.subscribeOptions, close: runner.close });
}
