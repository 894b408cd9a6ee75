import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { PermanentError } from "../../client/worker/handler.js";
import type { Evaluate } from "./options.js";

/** Between SIGTERM and SIGKILL, in which Flow can let go of its lock on the run. */
const KILL_GRACE_MS = 2000;
const MAX_STDERR_CHARACTERS = 16_384;
const HAS_PROCESS_GROUPS = process.platform !== "win32";

/** Runs `flow evaluate RUN --cwd PROJECT`, with no shell. Its stderr becomes the error's message. */
export function evaluateByCommand(executable: string): Evaluate {
  return async (runId, cwd, signal) => {
    if (runId.startsWith("--")) {
      throw new PermanentError(
        `the flow command would read the run id ${JSON.stringify(runId)} as a flag; use the "programmatic" mode`,
      );
    }
    // In a group of its own, a wrapper script is stopped along with its children, and Ctrl-C spares them.
    const child = spawn(executable, ["evaluate", runId, "--cwd", cwd], {
      cwd,
      // Flow runs the project's own code, which has no business with the sidecar's token.
      env: { ...process.env, TOCSIN_TOKEN: undefined, TOCSIN_TOKEN_FILE: undefined },
      stdio: ["ignore", "ignore", "pipe"],
      detached: HAS_PROCESS_GROUPS,
    });
    let stderr = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      if (stderr.length < MAX_STDERR_CHARACTERS) stderr += text;
    });
    let killTimer: NodeJS.Timeout | undefined;
    signal.addEventListener("abort", () => {
      send(child, "SIGTERM");
      killTimer = setTimeout(() => {
        send(child, "SIGKILL");
        // A process that left the group could hold the pipe open for ever.
        child.stderr.destroy();
      }, KILL_GRACE_MS);
    });
    const [exitCode, endSignal] = await once(child, "close").finally(() => clearTimeout(killTimer));
    if (exitCode !== 0) throw new Error(stderr.trim() || `${executable} ended with ${endSignal ?? `code ${exitCode}`}`);
  };
}

function send(child: ChildProcess, signal: NodeJS.Signals): void {
  if (child.pid === undefined) return;
  try {
    process.kill(HAS_PROCESS_GROUPS ? -child.pid : child.pid, signal);
  } catch {
    // It has ended already.
  }
}
