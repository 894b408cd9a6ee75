// What the demos share: a temporary folder and child processes, none of which outlives the demo.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const TOCSIN = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));

export const folder = mkdtempSync(join(tmpdir(), "tocsin-demo-"));
const children = [];
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1));

export function start(args, stdio) {
  // The settings of a real sidecar must not reach this one.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("TOCSIN_")));
  const child = spawn(process.execPath, args, { env, stdio });
  children.push(child);
  return Object.assign(child, { exited: once(child, "exit") });
}

export function fail(message) {
  console.error(message);
  process.exit(1);
}

export async function lineWith(text, input) {
  const earlier = [];
  for await (const line of createInterface({ input })) {
    if (line.includes(text)) return line;
    earlier.push(line);
  }
  fail([`The process ended before it printed ${text}.`, ...earlier].join("\n"));
}

export async function startSidecar(...flags) {
  const args = [TOCSIN, "serve", "--listen", "127.0.0.1:0", "--store", join(folder, "store"), ...flags];
  const child = start(args, ["ignore", "ignore", "pipe"]);
  const { url } = JSON.parse(await lineWith('"listening"', child.stderr));
  console.log(`process ${child.pid} listens on ${url}`);
  return Object.assign(child, { url });
}

export async function stop(child, signal) {
  child.kill(signal);
  await child.exited;
}
