import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const COMMAND = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** A folder that is removed when the test ends. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "tocsin-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

/** Runs the built `tocsin serve` until the test ends, and resolves once it listens. */
export async function startSidecar({
  store = scratch(),
  flags = [],
  port = 0,
  listen = `127.0.0.1:${port}`,
  env = {},
  launcher = [],
} = {}) {
  const [program, ...args] = [
    ...launcher,
    process.execPath,
    COMMAND,
    "serve",
    "--listen",
    listen,
    "--store",
    store,
    ...flags,
  ];
  const child = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"], env: { ...process.env, ...env } });
  const closed = once(child, "close");
  const stop = async (signal = "SIGKILL") => {
    child.kill(signal);
    const [code] = await closed;
    return code;
  };
  onTestFinished(() => stop());

  const lines = createInterface({ input: child.stderr });
  const log = [];
  lines.on("line", (line) => log.push(line.startsWith("{") ? JSON.parse(line) : { msg: line }));
  /** The first log record that matches, past or future. */
  const logged = async (matches) => {
    while (!log.some(matches)) {
      const ended = await Promise.race([once(lines, "line").then(() => false), closed]);
      if (ended && !log.some(matches)) throw new Error(`the sidecar exited: ${JSON.stringify(log)}`);
    }
    return log.find(matches);
  };

  const { url } = await logged((record) => record.msg === "listening");
  const address = url.replace(/^http:\/\//, "");
  return { url, address, port: Number(address.split(":").at(-1)), store, pid: child.pid, log, logged, stop };
}
