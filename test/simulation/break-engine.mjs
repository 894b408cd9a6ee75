// Shows that the simulation can fail: breaks a temporary copy of dist/ in one way at a time, and runs it on that.
// An argument keeps only the breaks whose name holds it.
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const DISPATCHER = "engine/delivery/dispatcher.js";
const GROUP = "engine/delivery/subscriber-group.js";

/** What goes wrong, the file under dist/server, the text to find there and what replaces it. */
const BREAKS = [
  ["writes are not synced", "store/level/write-group.js", "sync: true", "sync: false"],
  ["a write is answered before it lands", "store/level/writer.js", "this.#journal.synced()", "Promise.resolve()"],
  ["a tick looks 1 ms ahead", "engine/ticker.js", "takeDue(nowMs,", "takeDue(nowMs + 1,"],
  ["a fired deadline stays pending", "engine/rules/fire-deadline.js", "changes.deadlines.push(", "void ("],
  ["a fired deadline can be armed again", "engine/rules/arm.js", "fired.has(claim)", "false"],
  ["delivery ignores a clock that stepped back", "engine/rules/delivery.js", "nowMs < dueAtMs", "false"],
  ["a fire gets one attempt too many", "engine/rules/delivery.js", ">= fire.maxAttempts", "> fire.maxAttempts"],
  ["a stale error counts", "engine/rules/delivery.js", "|| !isCurrent)", ")"],
  ["an ack's result is dropped", "engine/rules/delivery.js", "error: undefined, resultJson", "error: undefined"],
  ["a restart forgets delivered fires", "engine/engine.js", "await releaseAbandonedFires(transactor);", ";"],
  ["maxInFlight ignores what is held", "engine/delivery/subscriber.js", "- this.held.size", ""],
  ["nothing is made up after a failed write", "engine/transactor.js", "this.#failures++", ""],
  ["catch-up passes over occurrences", "engine/rules/fire-job.js", 'catchUp === "once"', 'catchUp !== "skip"'],
  ["a clock that is set back repeats an occurrence", "../core/job/occurrences.js", "? [] : job.spent", "? [] : []"],
  ["a corrected clock goes unnoticed", "engine/engine.js", "await this.#replanner.check();", ""],
  ["a dropped occurrence leaves no fire", "engine/jobs/jobs.js", "of skipped)", "of [])"],
  ["a stale fire is delivered", "engine/rules/delivery.js", "nowMs <= job.deliverByMs", "true"],
  ["a suspect is not alone", "engine/rules/delivery.js", 'return "alone"', 'return "room"'],
  ["a last attempt waits in a queue", "engine/rules/delivery.js", ': "slot"', ': "room"'],
  ["a failed fire is pruned", "engine/rules/retention.js", 'fire.state === "failed"', "false"],
  ["a pruned deadline is forgotten", "engine/rules/retention.js", "!fire.deadline", "true"],
  ["a tick assigns fires of other topics", GROUP, "|| !this.takes(after.topic)", ""],
  ["a tick assigns beside a round", DISPATCHER, "group.round = round;", ";"],
  ["a tick assigns past a fire that came back", DISPATCHER, "transactor.onDraft =", "transactor.unheard ="],
  ["a tick assigns past a failed round", DISPATCHER, "|| this.#transactor.failures !== this.#polledFailures", ""],
  ["a tick waits for ever", DISPATCHER, "(group) => group.round));", "() => new Promise(() => {})));"],
  ["what a tick left is not delivered", DISPATCHER, "this.#startRounds(groups);", ""],
  ["a replica does not tell of new fires", "engine/delivery/hints.js", 'sharing.announce("backlog");', ";"],
  ["a replica does not tell of another's room", "engine/delivery/hints.js", 'sharing.announce("room");', ";"],
  ["a poll does not recount", DISPATCHER, "holders.length > 0", "false"],
  ["a starting replica takes back the others' fires", "engine/engine.js", "if (!options.store.sharing)", ""],
];
const MAX_RUNS = 500;

const [wanted = ""] = process.argv.slice(2);
const chosen = BREAKS.filter(([name]) => name.includes(wanted));
if (chosen.length === 0) throw new Error(`no break has "${wanted}" in its name`);

function simulateWith(copy, file, sound, broken) {
  const path = join(copy, "server", file);
  const original = readFileSync(path, "utf8");
  if (!original.includes(sound)) throw new Error(`${file} no longer holds "${sound}"; update BREAKS`);
  writeFileSync(path, original.replaceAll(sound, broken));
  const command = ["--import", "tsx", "test/simulation/main.ts", "--seed", "1", "--runs", String(MAX_RUNS)];
  const { stderr } = spawnSync(process.execPath, command, { cwd: copy, encoding: "utf8" });
  writeFileSync(path, original);
  return stderr;
}

const copy = mkdtempSync(join(tmpdir(), "tocsin-broken-"));
try {
  for (const folder of ["core", "gen", "server"]) cpSync(join("dist", folder), join(copy, folder), { recursive: true });
  for (const path of ["test/simulation", "package.json"]) cpSync(path, join(copy, path), { recursive: true });
  symlinkSync(resolve("node_modules"), join(copy, "node_modules"), "junction");
  for (const [name, ...patch] of chosen) {
    const stderr = simulateWith(copy, ...patch);
    const failure = stderr.match(/^Seed \d+ fails.*/m)?.[0];
    console.log(failure ? `caught: ${name}\n  ${failure}` : `MISSED: ${name}\n${stderr}`);
    if (!failure) process.exitCode = 1;
  }
} finally {
  rmSync(copy, { recursive: true });
}
