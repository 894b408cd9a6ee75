import type { Command } from "commander";

/** `load` gives a function that calls `program.command(name)`, through which the program's settings are inherited. */
type Subcommand = readonly [name: string, summary: string, load: () => Promise<(program: Command) => void>];

/** In the order of `tocsin --help`. */
export const SUBCOMMANDS: readonly Subcommand[] = [
  ["serve", "run the sidecar", async () => (await import("./serve.js")).addServeCommand],
];
