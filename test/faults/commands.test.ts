import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { isRunning } from "../targets/support.js";

const PATIENCE = { timeout: 30_000 };

/** The arguments of a Node that runs the line as a target's command, prints its output, and exits with 7 at SIGTERM. */
const worker = (line: string): string[] => ["test/faults/command-worker.mjs", line];

async function started(program: string, args: string[]) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => child.kill("SIGKILL"));
  const [line] = await once(createInterface({ input: child.stdout }), "line");
  return { child, line };
}

test("a command ends with its killed worker, even if it ignores SIGTERM", async () => {
  const { child, line: pid } = await started(process.execPath, worker('trap "" TERM; sleep 0.2; echo $$; sleep 60'));
  expect(isRunning(pid)).toBe(true);
  child.kill("SIGKILL");
  await expect.poll(() => isRunning(pid), PATIENCE).toBe(false);
});

test("process 1 leaves no zombie, passes SIGTERM on and keeps the exit code", async () => {
  // A zombie keeps its folder in /proc.
  const line = `orphan=$(sleep 0.1 > /dev/null & echo $!)
    for _ in $(seq 100); do [ -d /proc/$orphan ] || { echo reaped; exit; }; sleep 0.1; done; echo zombie`;
  const namespace = ["--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"];
  const { child, line: verdict } = await started("unshare", [...namespace, process.execPath, ...worker(line)]);
  expect(verdict).toBe("reaped");
  process.kill(Number.parseInt(readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, "utf8"), 10), "SIGTERM");
  expect(await once(child, "exit")).toEqual([7, null]);
});
