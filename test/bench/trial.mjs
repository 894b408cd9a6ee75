// One scenario on one system, in a process of its own, so that no trial inherits a heap or compiled code.
import { SCENARIOS } from "./scenarios/index.mjs";
import { fill } from "./workload.mjs";

// Exiting ends the servers that this process started.
for (const event of ["SIGINT", "SIGTERM", "disconnect"]) process.once(event, () => process.exit(1));

const { scenarioName, systemName, folder, options } = JSON.parse(process.argv[2]);
const scenario = SCENARIOS[scenarioName];
const { open } = await import(`./systems/${systemName}.mjs`);
const system = await open(folder, { ...options, ...scenario.systemOptions?.(options) });
if (options.pending > 0 && system.armBatch) {
  await fill(system, options.pending);
  await system.settle?.();
}
const cpuBeforeMs = system.cpuMs?.();
const figures = await scenario.measure(system, options);
// A scenario that restarts the server loses that server's count.
if (system.cpuMs && system.startCount() === 1) figures.cpuMs = system.cpuMs() - cpuBeforeMs;
await system.close?.();
process.send(figures, () => process.exit(0));
