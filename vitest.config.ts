import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["test/console/**", "test/deploy/**", "test/faults/**", "test/store/postgres/**"],
    // These only catch a hang: no test is timed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
