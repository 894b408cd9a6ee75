import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { CASES } from "./isolation/cases.mjs";
import { SCENARIOS } from "./scenarios/index.mjs";
import { SYSTEMS } from "./systems/index.mjs";

/** For every system. It is also the most that a subscription of Tocsin may hold. */
const IN_FLIGHT = 10_000;

const namesFrom = (table) => (text) => {
  const names = text.split(",").map((name) => name.trim());
  if (names.every((name) => Object.hasOwn(table, name))) return [...new Set(names)];
  throw new InvalidArgumentError(`Choose from ${Object.keys(table).join(", ")}.`);
};

function positive(text) {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError("Use a number above 0.");
}

function positiveWhole(text) {
  if (Number.isInteger(positive(text))) return Number(text);
  throw new InvalidArgumentError("Use a whole number.");
}

function inFlight(text) {
  if (positiveWhole(text) <= IN_FLIGHT) return Number(text);
  throw new InvalidArgumentError(`Use at most ${IN_FLIGHT}.`);
}

export function parseOptions(argv = process.argv) {
  const allButChurn = Object.keys(SCENARIOS).filter((name) => name !== "churn");
  const path = (text) => resolve(text);
  return new Command("npm run bench --")
    .option("--only <scenarios>", "scenarios, with commas between", namesFrom(SCENARIOS), allButChurn)
    .option("--systems <systems>", "systems, with commas between", namesFrom(SYSTEMS), Object.keys(SYSTEMS))
    .option("--cases <cases>", "cases of isolation, with commas between", namesFrom(CASES), Object.keys(CASES))
    .option("--in-flight <count>", "items delivered and not yet confirmed, in a burst", inFlight, IN_FLIGHT)
    .option("--repeats <count>", "trials behind each median", positiveWhole, 3)
    .option("--scale <factor>", "multiplies the amounts of work", positive, 1)
    .option("--minutes <minutes>", "how long the churn lasts", positive, 10)
    .option("--pending <count>", "future timers in each store before a trial starts", positiveWhole)
    .option("--redis-hz <hz>", "how often Redis checks its timers; its own default is 10", positiveWhole, 500)
    .option("--dir <folder>", "where all stores go", path, tmpdir())
    .option("--out <file>", "also write the report there, as it grows", path)
    .option("--profile <folder>", "write a CPU profile of each Tocsin server there", path)
    .parse(argv)
    .opts();
}
