import { defineConfig } from "vitest/config";
import { QUICK_START_ENV } from "../support/suite-settings.js";

export default defineConfig({
  test: {
    include: ["test/faults/*.test.ts"],
    maxWorkers: 2,
    env: QUICK_START_ENV,
    // These only catch a hang: no test is timed.
    testTimeout: 600_000,
    hookTimeout: 60_000,
  },
});
