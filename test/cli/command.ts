import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { COMMAND, scratch } from "../support/sidecar.js";

/** Starts the built command, free of the caller's own TOCSIN_* variables. It is killed when the test ends. */
export function startTocsin(args, { env = {}, script = COMMAND, cwd = undefined } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("TOCSIN_"));
  const child = spawn(process.execPath, [script, ...args], { cwd, env: { ...Object.fromEntries(inherited), ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  // The command may refuse its input before it has read it all.
  child.stdin.on("error", () => {});
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  onTestFinished(async () => {
    child.kill();
    await ended;
  });
  async function printed(name, pattern) {
    while (!pattern.test(output[name])) {
      const early = await Promise.race([once(child[name], "data").then(() => undefined), ended]);
      if (early) throw new Error(`the command ended without printing ${pattern}: ${JSON.stringify(early)}`);
    }
    return output[name];
  }
  return { child, ended, printed };
}

/** Runs the built command to its end, and gives `{code, stdout, stderr}`. */
export function tocsin(args, { input = "", ...options } = {}) {
  const { child, ended } = startTocsin(args, options);
  child.stdin.end(input);
  return ended;
}

/** What the command prints with --json. */
export async function tocsinJson(args, options) {
  const { code, stdout, stderr } = await tocsin([...args, "--json"], options);
  if (code !== 0) throw new Error(`tocsin ${args.join(" ")} exited with ${code}: ${stderr}`);
  return JSON.parse(stdout);
}

export function tempFile(name, content) {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  return path;
}

/** An address at which nothing listens. */
export function deadAddress() {
  return `unix:${join(scratch(), "none.sock")}`;
}
