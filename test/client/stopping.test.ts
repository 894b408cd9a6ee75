import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:http2";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { startSidecar } from "../support/sidecar.js";

const SUBSCRIBER = fileURLToPath(new URL("stopping-subscriber.mjs", import.meta.url));
/** A process that spins takes memory fast, so it is not left until the test's own limit. */
const KILL_AFTER_MS = 8000;

test.each([
  ["connect", "drains"],
  ["connect", "aborts a stream"],
  ["connect", "closes with a stream open"],
  ["grpc-js", "drains"],
])("over %s, a client whose call meets its server's GOAWAY %s and exits", async (transport, ending) => {
  const sidecar = await startSidecar({ store: "memory" });
  const child = spawn(process.execPath, [SUBSCRIBER, sidecar.address, transport, ending], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const exited = once(child, "exit");
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  expect((await lines.next()).value).toBe("live");

  // The server takes leave of its sessions oldest first, so this one hears of it after the child's.
  const witness = connect(sidecar.url);
  await once(witness, "remoteSettings");
  child.kill("SIGTERM");
  expect((await lines.next()).value).toBe("blocked");
  const stopped = sidecar.stop("SIGTERM");
  await once(witness, "goaway");
  child.stdin.end();

  const limit = setTimeout(() => child.kill("SIGKILL"), KILL_AFTER_MS);
  expect(await exited).toEqual([0, null]);
  clearTimeout(limit);
  await stopped;
});
