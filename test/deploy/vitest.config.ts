import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/deploy/*.test.ts"],
    // These only catch a hang: no test is timed.
    testTimeout: 180_000,
    hookTimeout: 600_000,
  },
});
