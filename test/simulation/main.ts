import { randomInt } from "node:crypto";
import { InvalidArgumentError, program } from "commander";
import { runSeeds, traceOf } from "./seeds.js";
import { STEPS_PER_SEED } from "./simulation.js";

function wholeNumber(text) {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a whole number of up to nine digits.");
  return Number(text);
}

const { seed, runs, trace } = program
  .name("npm run simulate --")
  .option("--seed <number>", "the first run's seed, else a random one", wholeNumber, randomInt(1e8))
  .option("--runs <count>", `how many seeds to run, each for ${STEPS_PER_SEED} steps`, wholeNumber, 8000)
  .option("--trace", "print every step")
  .parse()
  .opts();

const totals = { steps: 0, actions: 0, transactions: 0, "fires sent": 0, "unanswered writes that landed": 0 };
let finished = 0;

function report(simulation) {
  if (trace) console.log(traceOf(simulation));
  for (const { actions = [], events } of simulation.trace) {
    totals.steps++;
    totals.actions += actions.length;
    for (const { kind, number, answered, fires } of events) {
      if (number) totals.transactions++;
      if (answered === false) totals["unanswered writes that landed"]++;
      if (kind === "read") totals["fires sent"] += fires.length;
    }
  }
  if (++finished % 500 === 0) console.log(`${finished} of ${runs} runs`);
}

try {
  console.log(`Seeds ${seed} to ${seed + runs - 1}`);
  await runSeeds(seed, runs, report);
  console.log("Every promise held:", totals);
} catch (error) {
  console.error(error.message);
  if (trace) console.error(error.cause);
  process.exitCode = 1;
}
