import { fork } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { rounded } from "./rows.mjs";
import { median } from "./statistics.mjs";

const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interruption.abort(new Error("interrupted")));

export const numbersIn = (figures) => Object.entries(figures).filter(([, value]) => typeof value === "number");

export const titleOf = (scenarioName, { part }) => (part ? `${scenarioName} (${part})` : scenarioName);

export async function inNewFolder(options, use) {
  const folder = mkdtempSync(join(options.dir, "tocsin-bench-"));
  // PostgreSQL may run as another user.
  chmodSync(folder, 0o755);
  try {
    return await use(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** The trial's figures, or nothing if it failed, in which case it has said why on stderr. */
export async function runTrial(scenarioName, systemName, folder, options) {
  const startMs = performance.now();
  const argument = JSON.stringify({ scenarioName, systemName, folder, options });
  const child = fork(new URL("trial.mjs", import.meta.url), [argument], { stdio: ["ignore", 2, 2, "ipc"] });
  const interrupt = () => child.kill();
  interruption.signal.addEventListener("abort", interrupt);
  let figures;
  child.once("message", (message) => {
    figures = message;
  });
  await once(child, "close");
  interruption.signal.removeEventListener("abort", interrupt);
  interruption.signal.throwIfAborted();

  const outcome = figures ? numbersIn(figures).map(([name, value]) => `${name} ${rounded(value)}`) : ["FAILED"];
  const seconds = rounded((performance.now() - startMs) / 1000);
  console.error(
    `${titleOf(scenarioName, options)}, ${systemName}${options.checkout ? ` of ${options.checkout}` : ""}: ${outcome.join(", ")} (${seconds} s)`,
  );
  return figures;
}

export function mediansOf(trials) {
  const medians = numbersIn(trials[0]).map(([name]) => [name, median(trials.map((figures) => figures[name]))]);
  return { ...trials[0], ...Object.fromEntries(medians) };
}
