// A deadline outlives the process that accepted it: arm, kill -9, restart, and the fire arrives.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const EXPIRES_IN_MS = 3000;
const TOCSIN = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const SUBSCRIBER = fileURLToPath(new URL("subscriber.mjs", import.meta.url));

const folder = mkdtempSync(join(tmpdir(), "tocsin-demo-"));
const children = [];
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1));

function start(args, stdio) {
  // The settings of a real sidecar must not reach this one.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("TOCSIN_")));
  const child = spawn(process.execPath, args, { env, stdio });
  children.push(child);
  return Object.assign(child, { exited: once(child, "exit") });
}

function fail(message) {
  console.error(message);
  process.exit(1);
}

async function lineWith(text, input) {
  const earlier = [];
  for await (const line of createInterface({ input })) {
    if (line.includes(text)) return line;
    earlier.push(line);
  }
  fail([`The process ended before it printed ${text}.`, ...earlier].join("\n"));
}

async function startSidecar() {
  const args = [TOCSIN, "serve", "--listen", "127.0.0.1:0", "--store", join(folder, "store")];
  const child = start(args, ["ignore", "ignore", "pipe"]);
  const { url } = JSON.parse(await lineWith('"listening"', child.stderr));
  console.log(`process ${child.pid} listens on ${url}`);
  return Object.assign(child, { url });
}

async function stop(child, signal) {
  child.kill(signal);
  await child.exited;
}

console.log("1. Start a sidecar on an empty store.");
const first = await startSidecar();

console.log(`\n2. Arm a bundle that expires in ${EXPIRES_IN_MS / 1000} seconds.`);
const expiresAt = new Date(Date.now() + EXPIRES_IN_MS);
const bundle = join(folder, "bundle.json");
writeFileSync(bundle, JSON.stringify({ source: "ci:scanner", claims: [{ id: "image-scan", expiresAt }] }));
const [exitCode] = await start([TOCSIN, "arm", bundle, "--address", first.url], "inherit").exited;
if (exitCode !== 0) fail("The bundle was not armed.");

console.log("\n3. Kill the sidecar with SIGKILL, and let the deadline pass while nothing runs.");
await stop(first, "SIGKILL");
await sleep(Math.max(0, expiresAt - Date.now()));

console.log("\n4. Restart it on the same store.");
const second = await startSidecar();

console.log("\n5. Subscribe from another process.");
const subscriber = start([SUBSCRIBER, second.url], ["ignore", "pipe", "inherit"]);
console.log(await lineWith("has expired", subscriber.stdout));

await stop(subscriber, "SIGINT");
await stop(second, "SIGTERM");
