// Shows that the simulation can fail: breaks a temporary copy of dist/ in one way at a time, and runs it on that.
// An argument keeps only the breaks whose name holds it.
//
// A break is first tried with the seed that caught it before, from catching-seeds.json. If that seed passes, as it may
// after a change to the engine or the simulation, the search starts from seed 1, or from 1000, where the operations for
// incidents begin, if the seed was among those. `--save-seeds` rewrites the file.
import { spawn } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { transformWithOxc } from "vite";

const DISPATCHER = "engine/delivery/dispatcher.js";
const GROUP = "engine/delivery/subscriber-group.js";

/** What goes wrong, the file under dist/server, the text to find there and what replaces it. */
const BREAKS = [
  ["writes are not synced", "store/level/write-group.js", "sync: true", "sync: false"],
  ["a write is answered before it lands", "store/level/writer.js", "this.#journal.synced()", "Promise.resolve()"],
  ["a tick looks 1 ms ahead", "engine/due-turns.js", "takeDue(nowMs,", "takeDue(nowMs + 1,"],
  ["a topic's turn passes its oldest timer", "engine/due-lines.js", "{ line, at: 0 }", "{ line, at: 1 }"],
  ["a fired deadline stays pending", "engine/rules/fire-deadline.js", "changes.deadlines.push(", "void ("],
  ["a fired deadline can be armed again", "engine/rules/arm.js", "fired.has(claim)", "false"],
  ["delivery ignores a clock that stepped back", "engine/rules/delivery.js", "nowMs < dueAtMs", "false"],
  ["a fire gets one attempt too many", "engine/rules/delivery.js", ">= maxAttemptsOf(fire)", "> maxAttemptsOf(fire)"],
  ["a stale error counts", "engine/rules/delivery.js", "|| !isCurrent)", ")"],
  ["an ack's result is dropped", "engine/rules/delivery.js", "done.resultJson = resultJson;", ""],
  ["a conclusive ack is an ordinary one", "engine/rules/delivery.js", "if (ack.conclusive)", "if (false)"],
  ["a restart forgets delivered fires", "engine/engine.js", "await releaseAbandonedFires(transactor);", ";"],
  ["maxInFlight ignores what is held", "engine/delivery/subscriber.js", "- this.held.size", ""],
  ["nothing is made up after a failed write", "engine/transactor.js", "this.#failures++", ""],
  ["catch-up passes over occurrences", "engine/rules/fire-job.js", 'catchUp === "once"', 'catchUp !== "skip"'],
  ["a clock that is set back repeats an occurrence", "../core/job/occurrences.js", "? [] : job.spent", "? [] : []"],
  ["a corrected clock goes unnoticed", "engine/engine.js", "await this.#replanner.check();", ""],
  ["a dropped occurrence leaves no fire", "engine/jobs/job-writer.js", "of skipped)", "of [])"],
  ["a stale fire is delivered", "engine/rules/delivery.js", "nowMs <= job.deliverByMs", "true"],
  ["a suspect is not alone", "engine/rules/delivery.js", 'return "alone"', 'return "room"'],
  ["a last attempt waits in a queue", "engine/rules/delivery.js", ': "slot"', ': "room"'],
  ["a failed fire is pruned", "engine/rules/retention.js", 'fire.state === "failed"', "false"],
  ["a recovery ignores failedBy", "engine/recover-fires.js", "<= byMs", "< Infinity"],
  ["retried fires overlap", "engine/rules/retry-line.js", "!runsOneAtATime(overlap)", "true"],
  ["a pruned deadline is forgotten", "engine/rules/retention.js", "!fire.deadline", "true"],
  ["a tick assigns fires of other topics", GROUP, "|| !this.takes(after.topic)", ""],
  ["a tick assigns fires of a paused topic", GROUP, "controlled.has(after.topic)", "false"],
  [
    "a topic's fires in flight are not counted",
    "engine/rules/topic-controls.js",
    "maxInFlight - inFlight",
    "maxInFlight",
  ],
  ["a tick assigns beside a round", DISPATCHER, "group.round = round;", ";"],
  ["a tick assigns past a fire that came back", DISPATCHER, "transactor.onDraft =", "transactor.unheard ="],
  ["a tick waits for ever", DISPATCHER, "undefined : group.round", "undefined : new Promise(() => {})"],
  ["what a tick left is not delivered", DISPATCHER, "this.#continueAfter(groups);", ""],
  ["a replica does not tell of new fires", "engine/delivery/hints.js", 'sharing.announce("backlog");', ";"],
  ["a replica does not tell of another's room", "engine/delivery/hints.js", 'sharing.announce("room");', ";"],
  ["a poll does not recount", DISPATCHER, "holders.length > 0", "false"],
  ["a backfill runs beside another fire", "engine/rules/backfill.js", "1 - overlapping", "2 - overlapping"],
  ["a tick fires what a large Arm has moved", "engine/arming/large-arms.js", "deadlines.length === 0", "true"],
  ["a large replace sweeps only one slice", "engine/arming/steps.js", "more ? records", "false ? records"],
  ["a starting replica takes back the others' fires", "engine/engine.js", "if (!options.store.sharing)", ""],
];
const MAX_RUNS = 500;
const SEEDS_FILE = "test/simulation/catching-seeds.json";

const { values, positionals } = parseArgs({ options: { "save-seeds": { type: "boolean" } }, allowPositionals: true });
const [wanted = ""] = positionals;
const queue = BREAKS.filter(([name]) => name.includes(wanted));
if (queue.length === 0) throw new Error(`no break has "${wanted}" in its name`);
const seeds = JSON.parse(readFileSync(SEEDS_FILE, "utf8"));

/** Copies the build and compiles the simulation beside it, so that no run has to compile anything. */
async function makeCopy(copy) {
  for (const folder of ["core", "gen", "server"]) cpSync(join("dist", folder), join(copy, folder), { recursive: true });
  for (const path of ["test/simulation", "package.json"]) cpSync(path, join(copy, path), { recursive: true });
  symlinkSync(resolve("node_modules"), join(copy, "node_modules"), "junction");
  for (const name of readdirSync("test/simulation", { recursive: true }).filter((name) => name.endsWith(".ts"))) {
    const path = join("test/simulation", name);
    const { code } = await transformWithOxc(readFileSync(path, "utf8"), path, { target: "es2023" });
    writeFileSync(join(copy, path.replace(/ts$/, "js")), code);
  }
}

async function simulate(copy, firstSeed, runs) {
  const command = ["test/simulation/main.js", "--seed", String(firstSeed), "--runs", String(runs)];
  const child = spawn(process.execPath, command, { cwd: copy, stdio: ["ignore", "ignore", "pipe"] });
  const stderr = await text(child.stderr);
  const [failure, seed] = stderr.match(/^Seed (\d+) fails.*/m) ?? [];
  return { failure, seed: Number(seed), stderr };
}

async function findFailure(copy, knownSeed) {
  const known = knownSeed === undefined ? undefined : await simulate(copy, knownSeed, 1);
  return known?.failure ? known : simulate(copy, knownSeed >= 1000 ? 1000 : 1, MAX_RUNS);
}

/** Says whether the simulation caught the break, and leaves the copy as it was. */
async function tryBreak(copy, [name, file, sound, broken]) {
  const path = join(copy, "server", file);
  const original = readFileSync(path, "utf8");
  if (!original.includes(sound)) {
    console.log(`OUT OF DATE: ${name}\n  ${file} does not hold "${sound}"; update BREAKS`);
    return false;
  }
  writeFileSync(path, original.replaceAll(sound, broken));
  const { failure, seed, stderr } = await findFailure(copy, seeds[name]);
  writeFileSync(path, original);
  if (!failure) {
    console.log(`MISSED: ${name}\n${stderr}`);
    return false;
  }
  console.log(`caught${seed === seeds[name] ? "" : " by a search"}: ${name}\n  ${failure}`);
  seeds[name] = seed;
  return true;
}

async function workThroughQueue() {
  const copy = mkdtempSync(join(tmpdir(), "tocsin-broken-"));
  process.once("exit", () => rmSync(copy, { recursive: true }));
  await makeCopy(copy);
  while (queue.length > 0) if (!(await tryBreak(copy, queue.shift()))) process.exitCode = 1;
}

await Promise.all(Array.from({ length: Math.min(availableParallelism(), queue.length, 8) }, workThroughQueue));
if (values["save-seeds"]) {
  const current = Object.fromEntries(BREAKS.map(([name]) => [name, seeds[name]]));
  writeFileSync(SEEDS_FILE, `${JSON.stringify(current, null, 2)}\n`);
}
