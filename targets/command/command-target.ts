import { statSync } from "node:fs";
import { resolve } from "node:path";
import { checkKeys } from "../../client/arguments.js";
import { type FireHandler, HandlerError } from "../../client/worker/handler.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { badOption, factsOf, isDryRun, onStop, payloadJsonOf, textEntries, timeoutMsOf } from "../target.js";
import { Output } from "./output.js";
import { startProcess } from "./process.js";

const OPTIONS = ["command", "shell", "cwd", "env", "hideEnv", "stdin", "timeout", "onOutput"];
const VARIABLE_NAME = /^[A-Za-z_]\w*$/;
/** Tocsin's settings are held back unless they are known to be harmless, so that a new one cannot leak. */
const OWN_VARIABLE = /^(?:TOCSIN_(?!(?:ADDRESS|TLS_CA|ZONE_DATA)$)|PG\w*(?:PASS|SECRET)|PGSSLKEY$|TRACEPARENT$)/;
/** JSON takes six bytes for a character at most, so this much always fits a result. */
const SHOWN_COMMAND_LENGTH = 4096;

export interface CommandTargetOptions {
  /** A line for the shell, or a program and its arguments, which no shell interprets. */
  command: string | readonly string[];
  /** What runs a line, with `-c`. Default: `/bin/sh`. */
  shell?: string | undefined;
  /** Default: this process's working directory. */
  cwd?: string | undefined;
  /** Added to the variables of this process. */
  env?: Readonly<Record<string, string>> | undefined;
  /** Variables of this process that the command must not inherit, besides Tocsin's own secrets. */
  hideEnv?: readonly string[] | undefined;
  /** The command's standard input. Default: the payload as JSON, or nothing if the fire has none. */
  stdin?: string | undefined;
  /** How long the command may run, unless the fire's job has a timeout. Default: no limit. */
  timeout?: string | number | undefined;
  /** Hears each line of standard output and standard error, up to 10,000 a minute for each run. */
  onOutput?: ((line: string, fire: Fire) => void) | undefined;
}

/** A handler that runs a command for each fire. Throws at once if an option is wrong. */
export function commandTarget(options: CommandTargetOptions): FireHandler {
  checkKeys(options, "options", OPTIONS);
  const { command, stdin, onOutput, hideEnv = [] } = options;
  if (process.platform === "win32") throw badOption("command", "needs a POSIX system, such as Linux or macOS");
  const argv = argumentsOf(options);
  const cwd = directoryOf(options.cwd ?? ".");
  const ownEnv = variablesOf(options.env);
  const timeoutMs = options.timeout === undefined ? undefined : timeoutMsOf(options.timeout);
  if (!Array.isArray(hideEnv) || !hideEnv.every(isText)) throw badOption("hideEnv", "is not a list of names");
  if (stdin !== undefined && typeof stdin !== "string") throw badOption("stdin", "is not text; give a string");
  if (onOutput !== undefined && typeof onOutput !== "function") throw badOption("onOutput", "is not a function");

  return async (fire, { signal }) => {
    const input = stdin ?? payloadJsonOf(fire) ?? "";
    if (isDryRun(fire)) {
      const shown = (typeof command === "string" ? command : JSON.stringify(command)).slice(0, SHOWN_COMMAND_LENGTH);
      return { dryRun: true, command: shown.toWellFormed(), cwd, stdinBytes: Buffer.byteLength(input) };
    }
    signal.throwIfAborted();
    const inherited = Object.entries(process.env).filter(
      ([name]) => !OWN_VARIABLE.test(name) && !hideEnv.includes(name),
    );
    const env = { ...Object.fromEntries(inherited), ...ownEnv, ...fireVariables(fire) };
    const output = new Output(onOutput && ((line) => onOutput(line, fire)));
    const running = startProcess({ argv, cwd, env, input, output });
    let stoppedBecause: string | undefined;
    const cancelStop = onStop(fire, signal, timeoutMs, (why) => {
      stoppedBecause ??= why;
      running.stop();
    });
    const exitCode = await running.ended.finally(cancelStop);
    const result = { exitCode, output: output.tail() };
    // A command may well exit with 0 when it is told to stop, with its work half done.
    if (stoppedBecause !== undefined) throw new HandlerError(`the command was stopped: ${stoppedBecause}`, { result });
    if (exitCode !== 0) throw new HandlerError(`the command exited with code ${exitCode}`, { result });
    return result;
  };
}

/** They share a prefix that no flag has, or a `tocsin` that the command runs would take them for its settings. */
function fireVariables(fire: Fire): Record<string, string> {
  const facts = { ...factsOf(fire), idempotency_key: fire.idempotencyKey };
  const variables: Record<string, string> = { TOCSIN_FIRE_JSON: JSON.stringify(facts) };
  for (const [name, value] of Object.entries(facts)) {
    // No variable can hold a NUL. The JSON has the exact text.
    variables[`TOCSIN_FIRE_${name.toUpperCase()}`] = value.replaceAll("\0", "\uFFFD");
  }
  if (fire.traceparent) variables.TRACEPARENT = fire.traceparent;
  return variables;
}

/** Whether the system can pass it to a program. */
function isText(value: unknown): value is string {
  return typeof value === "string" && !value.includes("\0");
}

function argumentsOf({ command, shell }: CommandTargetOptions): string[] {
  const words: unknown[] = Array.isArray(command) ? [...command] : [command];
  if (!words.every(isText)) throw badOption("command", "is not text; give a line or a list of strings, with no NUL");
  if (!words[0]?.trim()) throw badOption("command", "is empty; give a shell line, or a program and its arguments");
  if (Array.isArray(command)) {
    if (shell !== undefined) throw badOption("shell", "is given with a list of arguments; give a line, or no shell");
    return words;
  }
  if (shell !== undefined && (!isText(shell) || shell === "")) throw badOption("shell", "is not a program's path");
  return [shell ?? "/bin/sh", "-c", ...words];
}

function directoryOf(cwd: string): string {
  if (!isText(cwd)) throw badOption("cwd", "is not a path");
  const path = resolve(cwd);
  try {
    if (statSync(path).isDirectory()) return path;
  } catch (error) {
    throw badOption("cwd", `${path} cannot be opened (${(error as NodeJS.ErrnoException).code}); name a directory`);
  }
  throw badOption("cwd", `${path} is not a directory`);
}

function variablesOf(env: CommandTargetOptions["env"]): Record<string, string> {
  const entries = textEntries(env, "env");
  for (const [name, value] of entries) {
    // A shell drops any other name in silence. What follows an equals sign may be a secret.
    if (!VARIABLE_NAME.test(name)) {
      throw badOption(`env.${name.split("=")[0]}`, "is not a variable's name; use letters, digits and underscores");
    }
    if (!isText(value)) throw badOption(`env.${name}`, "holds a NUL, which no variable can");
  }
  return Object.fromEntries(entries);
}
