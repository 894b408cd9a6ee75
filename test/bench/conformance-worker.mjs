import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { open as openTocsin } from "./systems/tocsin.mjs";

const STALL_MS = 300_000;

export const inCheckout = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** Tocsin, with a command that speaks the protocol of test/clients/workers/README.md. */
export async function openWithWorker(folder, options, [command, ...args], { variables, settings } = {}) {
  const tocsin = await openTocsin(folder, options);

  function startWorker(moreSettings) {
    const child = spawn(command, [...args, JSON.stringify({ ...settings, ...moreSettings })], {
      env: { ...process.env, ...variables, TOCSIN_ADDRESS: tocsin.url() },
      stdio: ["pipe", "pipe", "inherit"],
      timeout: STALL_MS,
    });
    process.once("exit", () => child.kill("SIGKILL"));
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    async function next(expected) {
      const { value: line = "{}" } = await lines.next();
      const event = JSON.parse(line);
      assert.equal(event.event, expected, `the worker printed ${line}, or ended, in place of "${expected}"`);
      return event;
    }
    async function close() {
      child.kill();
      await Promise.all([next("closed"), once(child, "exit")]);
    }
    return { next, close };
  }

  // Its processor time would leave out the worker's.
  return { ...tocsin, cpuMs: undefined, startWorker };
}
