import { Simulation } from "./simulation.js";

/** A store waits on a real timer before it reopens. Other seeds run meanwhile; they share nothing. */
const SEEDS_AT_ONCE = 16;

const idleListeners = new Set();
process.once("beforeExit", () => {
  for (const onIdle of idleListeners) onIdle();
});

/** An engine that hangs leaves Node nothing to do, which would end the process without naming the seed. */
function unlessStuck(run) {
  return new Promise((resolve, reject) => {
    const onIdle = () => reject(new Error("the engine hangs"));
    idleListeners.add(onIdle);
    run.then(resolve, reject).finally(() => idleListeners.delete(onIdle));
  });
}

/** Runs `count` seeds. Rejects for the least seed that fails, with the command that replays it. */
export async function runSeeds(firstSeed, count, onFinished = () => {}) {
  const failures = [];
  let nextSeed = firstSeed;
  const work = async () => {
    while (nextSeed < firstSeed + count && failures.length === 0) {
      const seed = nextSeed++;
      const simulation = new Simulation(seed);
      await unlessStuck(simulation.run()).catch((cause) =>
        failures.push({ seed, step: simulation.trace.length, cause }),
      );
      onFinished(simulation);
    }
  };
  await Promise.all(Array.from({ length: SEEDS_AT_ONCE }, work));
  if (failures.length === 0) return;
  const [{ seed, step, cause }] = failures.sort((a, b) => a.seed - b.seed);
  const replay = `npm run simulate -- --seed ${seed} --runs 1 --trace`;
  throw new Error(`Seed ${seed} fails at step ${step}: ${cause.message}\nReplay it with: ${replay}`, { cause });
}

/** A run as text that is the same each time: subscribers' ids are left out. */
export function traceOf({ settings, trace }) {
  const lines = [JSON.stringify(settings)];
  let previous = [];
  for (const [index, { events, stored = previous, ...step }] of trace.entries()) {
    lines.push(`${index + 1}. ${JSON.stringify(step)}`);
    for (const { kind, call, fires = [], answered } of events) {
      const unanswered = answered === false ? " (on disk, not answered)" : "";
      lines.push(`    ${call?.name ?? kind}${unanswered} ${fires.map((fire) => fire?.id ?? "pruned").join(" ")}`);
    }
    for (const line of previous) if (!stored.includes(line)) lines.push(`      - ${line}`);
    for (const line of stored) if (!previous.includes(line)) lines.push(`      + ${line}`);
    previous = stored;
  }
  return lines.join("\n");
}
