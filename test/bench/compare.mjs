// Usage: node test/bench/compare.mjs OTHER [--only SCENARIOS] [--systems SYSTEMS] [--repeats N] [--scale FACTOR]
// Runs this checkout and another built one in turns, each with its own client, and prints their medians side by side.
import { resolve } from "node:path";
import { parseOptions } from "./options.mjs";
import { markdownTable, rounded } from "./rows.mjs";
import { inNewFolder, mediansOf, numbersIn, runTrial } from "./run-trial.mjs";

const ROWS = [
  ["batch", "tocsin"],
  ["single", "tocsin"],
  ["single", "tocsin-unary"],
  ["burst", "tocsin"],
  ["lateness", "tocsin"],
];

const [node, script, other, ...flags] = process.argv;
if (!other || other.startsWith("-")) throw new Error("name the folder of the other checkout first");
const options = parseOptions([node, script, ...flags]);
const lines = [];
for (const [scenarioName, systemName] of ROWS) {
  if (!options.only.includes(scenarioName) || !options.systems.includes(systemName)) continue;
  const sides = [resolve(other), undefined].map((checkout) => ({ checkout, trials: [] }));
  for (let round = 0; round < options.repeats; round++) {
    for (const { checkout, trials } of round % 2 ? sides.toReversed() : sides) {
      const run = (folder) => runTrial(scenarioName, systemName, folder, { ...options, checkout });
      trials.push(await inNewFolder(options, run));
    }
  }
  const work = `${scenarioName}, ${systemName}`;
  if (sides.some(({ trials }) => trials.includes(undefined))) {
    lines.push([work, "**a trial failed**", "", "", ""]);
    process.exitCode = 1;
    continue;
  }
  const [theirs, ours] = sides.map(({ trials }) => mediansOf(trials));
  for (const [name, value] of numbersIn(ours)) {
    lines.push([work, name, rounded(theirs[name]), rounded(value), `${rounded(value / theirs[name])}×`]);
  }
}
console.log(markdownTable(["Work", "Figure", "The other", "This one", "This ÷ the other"], lines));
