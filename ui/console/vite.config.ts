import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";

export default defineConfig({
  resolve: {
    // The console takes its zone rules from the server, which may have newer ones than this build.
    alias: {
      "moment-timezone/data/packed/latest.json": fileURLToPath(new URL("server/no-zone-data.json", import.meta.url)),
    },
  },
  build: {
    outDir: "../../dist/console",
    emptyOutDir: true,
    // The content security policy refuses data: URLs.
    assetsInlineLimit: 0,
    license: { fileName: "licenses.txt" },
    chunkSizeWarningLimit: 1000,
    // "use client" in React libraries means nothing without server rendering.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
