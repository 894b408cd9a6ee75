import { debuglog, getSystemErrorMap } from "node:util";
import { type Command, CommanderError } from "commander";
import { TocsinError } from "../core/errors.js";
import { remark } from "./terminal.js";

export const ExitCode = { failure: 1, badInput: 2, noServer: 3 } as const;

/** A failure that knows its exit code. */
export class CommandFailure extends Error {
  override readonly name = "CommandFailure";
  readonly exitCode: number;

  constructor(exitCode: number, message: string, options?: ErrorOptions) {
    super(message, options);
    this.exitCode = exitCode;
  }
}

/** The system's own words for a failed file operation, such as "permission denied". */
export function causeOf(error: unknown): string {
  const { errno = 0, message } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno)?.[1] ?? message;
}

// Known by name, since importing their classes would load their modules for every command.
const BAD_INPUT_ERRORS = new Set(["ScheduleError", "DocumentError"]);

function exitCodeOf(error: unknown): number {
  if (error instanceof CommandFailure) return error.exitCode;
  const isBadInput =
    error instanceof TocsinError
      ? error.code === "invalid_argument"
      : error instanceof Error && BAD_INPUT_ERRORS.has(error.name);
  return isBadInput ? ExitCode.badInput : ExitCode.failure;
}

/** The API's messages start with a field, such as `lastRunAt`, that the user typed as a flag. */
function withFlagName(message: string, command: Command | undefined): string {
  const option = command?.options.find((candidate) => message.startsWith(`${candidate.attributeName()}: `));
  return option?.long ? option.long + message.slice(option.attributeName().length) : message;
}

/** Prints any error as one line and returns its exit code. `NODE_DEBUG=tocsin` adds the stack. */
export function reportFailure(error: unknown, command?: Command): number {
  // Commander has printed its own message, or the help.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : ExitCode.badInput;
  remark(`error: ${withFlagName(error instanceof Error ? error.message : String(error), command)}`);
  debuglog("tocsin")("%O", error);
  return exitCodeOf(error);
}
