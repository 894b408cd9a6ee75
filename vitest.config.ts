import { readdirSync, readFileSync } from "node:fs";
import { defineConfig } from "vitest/config";
import { QUICK_START_ENV, UNFINISHED_FILES, WORKER_PER_CORE } from "./test/support/suite-settings.js";

const OTHER_SUITES = [
  "test/console/**",
  "test/deploy/**",
  "test/faults/**",
  "test/host-app/**",
  "test/store/postgres/**",
];

// Importing the server takes longer than most files' tests do, so files share a process and its modules.
// A file gets a process of its own if it replaces something that the whole process uses.
const REPLACES_SHARED_STATE = /vi\.(mock|doMock|stubGlobal|useFakeTimers)\(|spyOn\(globalThis|setZoneData\(/;
const isolated = readdirSync(new URL("test", import.meta.url), { recursive: true, encoding: "utf8" })
  .map((name) => `test/${name.replaceAll("\\", "/")}`)
  .filter((path) => path.endsWith(".test.ts") && !path.includes("/node_modules/"))
  .filter((path) => REPLACES_SHARED_STATE.test(readFileSync(new URL(path, import.meta.url), "utf8")));

export default defineConfig({
  test: {
    // One more, since many tests spend their time waiting for a disk, a timer or another process.
    maxWorkers: WORKER_PER_CORE + 1,
    env: QUICK_START_ENV,
    reporters: ["default", UNFINISHED_FILES],
    // The benchmark installs its peers under test/, and some of them ship tests.
    exclude: [...OTHER_SUITES, "**/node_modules/**"],
    // These only catch a hang: no test is timed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    projects: [
      { extends: true, test: { name: "isolated", include: isolated } },
      { extends: true, test: { name: "shared", include: ["test/**/*.test.ts"], exclude: isolated, isolate: false } },
    ],
  },
});
