import { debuglog } from "node:util";
import { CommanderError } from "commander";
import { TocsinError } from "../server/engine/errors.js";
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

/** Prints any error as one line and returns its exit code. `NODE_DEBUG=tocsin` adds the stack. */
export function reportFailure(error: unknown): number {
  // Commander has printed its own message, or the help.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : ExitCode.badInput;
  remark(`error: ${error instanceof Error ? error.message : String(error)}`);
  debuglog("tocsin")("%O", error);
  return exitCodeOf(error);
}
