import { fork } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseOptions } from "./options.mjs";
import { resultTable, rounded } from "./rows.mjs";
import { SCENARIOS } from "./scenarios/index.mjs";
import { describeSetting } from "./setting.mjs";
import { median } from "./statistics.mjs";
import { SYSTEMS } from "./systems/index.mjs";

const options = parseOptions();
const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interruption.abort(new Error("interrupted")));

const systemsOf = (scenarioName) => options.systems.filter((name) => SYSTEMS[name].scenarios.includes(scenarioName));
const numbersIn = (figures) => Object.entries(figures).filter(([, value]) => typeof value === "number");

async function inNewFolder(use) {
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
async function runTrial(scenarioName, systemName, folder) {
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
  console.error(`${scenarioName}, ${systemName}: ${outcome.join(", ")} (${seconds} s)`);
  return figures;
}

/** Systems take turns, and a different one leads each round, so that a drifting machine favours none. */
async function runScenario(scenarioName) {
  const names = systemsOf(scenarioName);
  const trials = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < options.repeats; round++) {
    for (let turn = 0; turn < names.length; turn++) {
      const name = names[(round + turn) % names.length];
      if (round > 0 && SCENARIOS[scenarioName].runsOnce?.(name)) continue;
      trials[name].push(await inNewFolder((folder) => runTrial(scenarioName, name, folder)));
    }
  }
  return trials;
}

/** Why the scenario gets no verdict: one that left a system out could flatter the others. */
function faultIn(trials) {
  const failed = trials.filter(([, all]) => all.includes(undefined)).map(([name]) => name);
  if (failed.length > 0) return `a trial of ${failed.join(" and ")} failed`;
  const answers = new Set(trials.flatMap(([, all]) => all.map(({ answer }) => answer)));
  return answers.size > 1 ? "the systems gave different answers" : undefined;
}

function mediansOf(trials) {
  const medians = numbersIn(trials[0]).map(([name]) => [name, median(trials.map((figures) => figures[name]))]);
  return { ...trials[0], ...Object.fromEntries(medians) };
}

async function main() {
  const scenarioNames = options.only.filter((name) => systemsOf(name).length > 0);
  if (scenarioNames.length === 0) throw new Error("none of these systems takes part in these scenarios");
  const systemNames = [...new Set(scenarioNames.flatMap(systemsOf))];
  const setting = await inNewFolder((folder) => describeSetting(folder, systemNames, options));
  const rows = [];
  const appendices = [];
  for (const scenarioName of scenarioNames) {
    const trials = Object.entries(await runScenario(scenarioName));
    const fault = faultIn(trials);
    if (fault) {
      rows.push({ work: `${scenarioName}: **${fault}**` });
      process.exitCode = 1;
      continue;
    }
    const scenario = SCENARIOS[scenarioName];
    const medians = Object.fromEntries(trials.map(([name, all]) => [name, mediansOf(all)]));
    rows.push(...scenario.rows(medians, options));
    if (scenario.appendix) appendices.push(...Object.values(medians).map(scenario.appendix));
  }
  console.log([resultTable(rows), setting, ...appendices].join("\n\n"));
}

await main().catch((error) => {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
});
