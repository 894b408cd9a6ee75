// What the suites' vitest configs have in common.
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";

/** Vitest leaves a core free by default, which on two cores is half the machine. */
export const WORKER_PER_CORE = Math.min(availableParallelism(), 8);

/** Variables that shorten the start of the hundreds of Node processes that the tests spawn. */
export const QUICK_START_ENV = {
  // Node parses these certificates at every start, and tests call nothing but their own servers.
  NODE_EXTRA_CA_CERTS: "",
  // Keeps compiled modules between processes, from Node 22 on.
  NODE_COMPILE_CACHE: fileURLToPath(new URL("../../.cache/node", import.meta.url)),
};

/** When a worker process dies, Vitest does not say which file it was running. This reporter does. */
export const UNFINISHED_FILES = {
  onTestRunEnd(files) {
    for (const file of files) {
      if (["queued", "pending"].includes(file.state())) console.error(`did not finish: ${file.moduleId}`);
    }
  },
};
