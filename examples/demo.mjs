// A deadline outlives the process that accepted it: arm, kill -9, restart, and the fire arrives.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { fail, folder, lineWith, start, startSidecar, stop, TOCSIN } from "./processes.mjs";

const EXPIRES_IN_MS = 3000;
const SUBSCRIBER = fileURLToPath(new URL("subscriber.mjs", import.meta.url));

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
