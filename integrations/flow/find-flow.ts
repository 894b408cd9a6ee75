import { constants } from "node:fs";
import { access, stat } from "node:fs/promises";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { Code, ConnectError } from "@connectrpc/connect";
import { resolve as resolveImport } from "import-meta-resolve";
import { invalid } from "../../client/arguments.js";
import { evaluateByCommand } from "./command.js";
import type { Evaluate, FlowRunnerOptions } from "./options.js";

const FLOW_PACKAGE = "@kontourai/flow";

/** Finds Flow now, so that a missing one is noticed at start and not at the first deadline. */
export async function findFlow(options: FlowRunnerOptions, project: string): Promise<Evaluate> {
  const { command, mode = command === undefined ? "programmatic" : "cli" } = options;
  if (mode !== "programmatic" && mode !== "cli") throw invalid("mode", mode, 'use "programmatic" or "cli"');
  if (options.evaluateRun !== undefined && (typeof options.evaluateRun !== "function" || mode === "cli")) {
    throw invalid("evaluateRun", `a ${typeof options.evaluateRun}`, 'pass a function, without mode "cli" or a command');
  }
  if (!(await stat(project).catch(() => undefined))?.isDirectory()) {
    throw invalid("cwd", project, "no such folder exists; name the Flow project");
  }
  if (mode === "cli") return evaluateByCommand(await findCommand(command ?? "flow", project));
  const evaluateRun = options.evaluateRun ?? (await importEvaluateRun(project));
  return async (runId, cwd) => evaluateRun(runId, { cwd });
}

async function importEvaluateRun(project: string): Promise<NonNullable<FlowRunnerOptions["evaluateRun"]>> {
  let flow: Pick<FlowRunnerOptions, "evaluateRun">;
  try {
    // require.resolve would miss a package whose exports have only an "import" condition.
    flow = await import(resolveImport(FLOW_PACKAGE, pathToFileURL(join(project, "package.json")).href));
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const isAbsent = code === "ERR_MODULE_NOT_FOUND" && message.includes(`'${FLOW_PACKAGE}'`);
    const problem = isAbsent
      ? `is not installed in ${project}; install it there, set cwd to the Flow project`
      : `in ${project} cannot be loaded on Node ${process.versions.node} (${message}); repair it`;
    throw noFlow(`${FLOW_PACKAGE} ${problem}, or use the "cli" mode`, cause);
  }
  if (typeof flow.evaluateRun === "function") return flow.evaluateRun;
  throw noFlow(`${FLOW_PACKAGE} in ${project} does not export evaluateRun; upgrade it, or use the "cli" mode`);
}

async function findCommand(command: string, project: string): Promise<string> {
  const isPath = basename(command) !== command;
  const folders = isPath
    ? [project, process.cwd()]
    : [...binFolders(project), ...(process.env.PATH ?? "").split(delimiter).filter(Boolean)];
  for (const folder of folders) {
    const path = resolve(folder, command);
    if (await isExecutable(path)) return path;
  }
  const problem = isPath ? "is not an executable file" : `is neither in ${binFolders(project)[0]} nor on PATH`;
  throw noFlow(
    `the Flow command ${JSON.stringify(command)} ${problem}; install Flow, or name one executable, without arguments`,
  );
}

/** A workspace may hoist Flow to any folder above the project. */
function binFolders(folder: string): string[] {
  const above = dirname(folder) === folder ? [] : binFolders(dirname(folder));
  return [join(folder, "node_modules", ".bin"), ...above];
}

async function isExecutable(path: string): Promise<boolean> {
  try {
    await access(path, constants.X_OK);
    return (await stat(path)).isFile();
  } catch {
    return false;
  }
}

function noFlow(message: string, cause?: unknown): ConnectError {
  return new ConnectError(message, Code.FailedPrecondition, undefined, undefined, cause);
}
