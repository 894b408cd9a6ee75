// Builds the library as one file for each module, so that a host's bundler can leave out what is not imported.

import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";
import manifest from "../../package.json" with { type: "json" };

/** The host's own copies are used, so that its messages and errors are the library's too. */
const SHARED = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }).filter(
  (name) => name !== "moment-timezone",
);

/** The screens take their zone rules from the server, which may have newer ones than this build. */
export const WITHOUT_ZONE_DATA = {
  "moment-timezone/data/packed/latest.json": fileURLToPath(new URL("data/no-zone-data.json", import.meta.url)),
};

/** Matches what is in no slot, or in a slot's default rendering. It adds no specificity. */
const NOT_THE_HOSTS = ":where(:not(.tocsin-host *), .tocsin-host .tocsin *)";

/** A selector that ends in none of our classes, such as `.tocsin h1`, would also match the host's elements in a slot. */
function stopAtSlots(selector: string): string {
  if (!selector.startsWith(".tocsin ") || /\.tocsin-[^ ()]+$/.test(selector)) return selector;
  return selector.replace(/(?=::)|$/, NOT_THE_HOSTS);
}

export default defineConfig({
  resolve: { alias: WITHOUT_ZONE_DATA },
  define: { "process.env.NODE_ENV": '"production"' },
  css: {
    postcss: {
      plugins: [
        {
          postcssPlugin: "stop-at-slots",
          OnceExit: (root) =>
            void root.walkRules((rule) => {
              rule.selectors = rule.selectors.map(stopAtSlots);
            }),
        },
      ],
    },
  },
  plugins: [
    {
      name: "share-gen",
      enforce: "pre",
      resolveId(id) {
        const path = /^(?:\.\.\/)+(gen\/.*)/.exec(id)?.[1];
        return path ? { id: `${manifest.name}/${path}`, external: true } : null;
      },
    },
  ],
  build: {
    outDir: "../../dist/ui",
    emptyOutDir: false,
    target: "es2023",
    minify: false,
    cssCodeSplit: true,
    license: { fileName: "licenses.txt" },
    lib: { entry: ["index.ts", "styles.css"], formats: ["es"] },
    rolldownOptions: {
      external: (id) => SHARED.some((name) => id === name || id.startsWith(`${name}/`)),
      checks: { moduleLevelDirective: false },
      output: {
        preserveModules: true,
        preserveModulesRoot: fileURLToPath(new URL("../..", import.meta.url)),
        // npm packs no folder that is named node_modules.
        entryFileNames: ({ name }) => `${name.replace(/^ui\//, "").replace(/^.*node_modules\//, "vendor/")}.js`,
        assetFileNames: "react/styles.css",
      },
    },
  },
});
