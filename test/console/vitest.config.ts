import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/console/**/*.test.ts"],
    fileParallelism: false,
    // These only catch a hang: no test is timed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000 } },
  },
});
