import { randomUUID } from "node:crypto";
import { CommandFailure, ExitCode } from "../failure.js";

/** The client's own advice, which names its field rather than the flag. */
const CLIENT_ADVICE = /; it may have started, so repeat it only with requestId .*$/s;

/** Starts work under one request id. If the outcome stays unknown, the error says how to repeat the command safely. */
export async function underRequestId<T>(
  given: string | undefined,
  start: (requestId: string) => Promise<T>,
): Promise<T> {
  const requestId = given || randomUUID();
  try {
    return await start(requestId);
  } catch (error) {
    if (!(error instanceof CommandFailure)) throw error;
    if (error.exitCode !== ExitCode.noServer && !CLIENT_ADVICE.test(error.message)) throw error;
    const advice = `to repeat this without starting it twice, use --request-id ${requestId}`;
    throw new CommandFailure(error.exitCode, `${error.message.replace(CLIENT_ADVICE, "")}; ${advice}`, {
      cause: error,
    });
  }
}
