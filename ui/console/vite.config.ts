import { defineConfig } from "vite";
import { WITHOUT_ZONE_DATA } from "../react/vite.config.js";

export default defineConfig({
  resolve: { alias: WITHOUT_ZONE_DATA },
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
