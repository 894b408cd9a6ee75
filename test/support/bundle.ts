import { resolve } from "node:path";
import { build } from "vite";

/** Bundles and minifies a module that imports the built package by its name, as a host's build would. */
export async function bundle(source, { external = [] } = {}) {
  const entry = resolve("host-entry.js");
  const { output } = await build({
    configFile: false,
    logLevel: "error",
    define: { "process.env.NODE_ENV": '"production"' },
    plugins: [
      { name: "entry", resolveId: (id) => (id === entry ? id : null), load: (id) => (id === entry ? source : null) },
    ],
    build: { write: false, rolldownOptions: { input: entry, external, preserveEntrySignatures: "strict" } },
  });
  const [{ code, modules }] = output;
  return { code, files: Object.keys(modules).filter((file) => modules[file].renderedLength > 0) };
}
