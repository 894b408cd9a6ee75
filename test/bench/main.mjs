import { writeFileSync } from "node:fs";
import { parseOptions } from "./options.mjs";
import { resultTable } from "./rows.mjs";
import { inNewFolder, mediansOf, runTrial, titleOf } from "./run-trial.mjs";
import { SCENARIOS } from "./scenarios/index.mjs";
import { describeSetting } from "./setting.mjs";
import { SYSTEMS } from "./systems/index.mjs";

const options = parseOptions();

const systemsOf = (scenarioName) => options.systems.filter((name) => SYSTEMS[name].scenarios.includes(scenarioName));

/** Systems take turns, and a different one leads each round, so that a drifting machine favours none. */
async function runScenario(scenarioName, options) {
  const names = systemsOf(scenarioName);
  const trials = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < options.repeats; round++) {
    for (let turn = 0; turn < names.length; turn++) {
      const name = names[(round + turn) % names.length];
      if (round > 0 && SCENARIOS[scenarioName].runsOnce?.(name)) continue;
      trials[name].push(await inNewFolder(options, (folder) => runTrial(scenarioName, name, folder, options)));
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

async function main() {
  const scenarioNames = options.only.filter((name) => systemsOf(name).length > 0);
  if (scenarioNames.length === 0) throw new Error("none of these systems takes part in these scenarios");
  const systemNames = [...new Set(scenarioNames.flatMap(systemsOf))];
  const setting = await inNewFolder(options, (folder) => describeSetting(folder, systemNames, options));
  const rows = [];
  const appendices = [];
  const report = () => [resultTable(rows), setting, ...appendices].join("\n\n");
  // A file that cannot be written should stop the run before its first trial.
  if (options.out) writeFileSync(options.out, `${report()}\n`);
  for (const scenarioName of scenarioNames) {
    const scenario = SCENARIOS[scenarioName];
    for (const part of scenario.parts?.(options) ?? [{}]) {
      const partOptions = { ...options, ...part };
      const trials = Object.entries(await runScenario(scenarioName, partOptions));
      const fault = faultIn(trials);
      if (fault) process.exitCode = 1;
      const medians = fault ? {} : Object.fromEntries(trials.map(([name, all]) => [name, mediansOf(all)]));
      const newRows = fault
        ? [{ work: `${titleOf(scenarioName, partOptions)}: **${fault}**` }]
        : scenario.rows(medians, partOptions);
      rows.push(...newRows);
      if (scenario.appendix) appendices.push(...Object.values(medians).map(scenario.appendix));
      // A run is long, so what it has found must outlive a crash.
      console.error(`\n${resultTable(newRows)}\n`);
      if (options.out) writeFileSync(options.out, `${report()}\n`);
    }
  }
  console.log(report());
}

await main().catch((error) => {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
});
