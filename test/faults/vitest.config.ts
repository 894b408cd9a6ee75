import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/faults/*.test.ts"],
    maxWorkers: 2,
    // These only catch a hang: no test is timed.
    testTimeout: 600_000,
    hookTimeout: 60_000,
  },
});
