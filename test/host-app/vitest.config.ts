import { defineConfig } from "vitest/config";
import consoleConfig from "../console/vitest.config.js";

// `.ci/run host-app` builds the app that these tests drive, and names it in HOST_APP.
export default defineConfig({ test: { ...consoleConfig.test, include: ["test/host-app/**/*.test.ts"] } });
