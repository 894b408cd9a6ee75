import type { Command } from "commander";
import { invalid, quote } from "../../core/errors.js";
import type { ConnectionOptions } from "../connection.js";
import { duration, type FlagParser, flag, integer, oneOf } from "../flags.js";
import { addLogFlags, type LogFlags, type SettingsFlags } from "../server-flags.js";

const MAX_TIMEOUT_MS = 86_400_000;

export interface RunnerFlags extends LogFlags {
  cwd?: string;
  flowMode?: "programmatic" | "cli";
  flowCmd?: string;
  flowTimeout?: number;
  flowConcurrency?: number;
  wakeCompleted?: boolean;
}

export interface FlowFlags extends RunnerFlags, ConnectionOptions {
  topic: string;
}

export interface WatchFlags extends SettingsFlags, RunnerFlags {
  store?: string;
  acceptDataLoss?: boolean;
  watchPoll?: number;
}

const timeLimit: FlagParser<number> = (text, field) => {
  const ms = duration(text, field, undefined);
  if (ms > 0 && ms <= MAX_TIMEOUT_MS) return ms;
  throw invalid(`${field}: ${quote(text)} is out of range; use 1ms to 1d`);
};

/** The flags of the commands that run Flow. */
export function addRunnerFlags(command: Command, defaultProject: string): Command {
  addLogFlags(command);
  return command
    .addOption(flag("--cwd <dir>", `the Flow project (default: ${defaultProject})`))
    .addOption(
      flag(
        "--flow-mode <mode>",
        "programmatic calls the project's @kontourai/flow; cli runs the command (default: cli with --flow-cmd, else programmatic)",
        oneOf({ programmatic: "programmatic", cli: "cli" }),
      ),
    )
    .addOption(flag("--flow-cmd <executable>", "the command of the cli mode, run without a shell (default: flow)"))
    .addOption(flag("--flow-timeout <duration>", "how long one evaluation may take (default: 2m)", timeLimit))
    .addOption(flag("--flow-concurrency <count>", "how many runs are evaluated at once (default: 4)", integer(1, 1000)))
    .addOption(
      flag("--wake-completed", "also evaluate completed runs; Flow sends one with expired evidence back to blocked"),
    );
}
