import { defineConfig } from "vitest/config";
import { QUICK_START_ENV } from "../../support/suite-settings.js";

export default defineConfig({
  test: {
    // Besides PostgreSQL's own tests, those that get their store from `freshStore()`.
    include: [
      "test/store/postgres/*.test.ts",
      "test/rpc/{activity,alerts,backfill,deadlines,fires,jobs,job-policies,overview,pact-targets,topic-limits,withdraw}.test.ts",
      "test/rpc/{many-topics,topics}.test.ts",
      "test/{rpc,cli}/backup.test.ts",
      "test/rpc/job-{history,renames}.test.ts",
      "test/cli/check.test.ts",
      "test/rpc/recovery.test.ts",
      "test/backup/*.test.ts",
      "test/store/releases/*.test.ts",
      "test/pact/journal.test.ts",
      "test/engine/{due-turns,large-arms,long-acks,retention}.test.ts",
    ],
    globalSetup: "test/store/postgres/global-setup.ts",
    maxWorkers: 2,
    // Files share a process, so that the server is imported once for each worker.
    isolate: false,
    env: QUICK_START_ENV,
    // These only catch a hang: no test is timed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
