import type { Command } from "commander";

/** `load` gives a function that calls `program.command(name)`, through which the program's settings are inherited. */
type Subcommand = readonly [name: string, summary: string, load: () => Promise<(program: Command) => void>];

/** In the order of `tocsin --help`. */
export const SUBCOMMANDS: readonly Subcommand[] = [
  ["serve", "run the sidecar", async () => (await import("./commands/serve.js")).addServeCommand],
  ["work", "run a jobs file's targets for a sidecar", async () => (await import("./commands/work.js")).addWorkCommand],
  [
    "watch",
    "wake the Flow runs in a folder (no server)",
    async () => (await import("./commands/watch.js")).addWatchCommand,
  ],
  ["flow", "wake Flow runs for a sidecar's fires", async () => (await import("./commands/flow.js")).addFlowCommand],
  [
    "arm",
    "arm the deadlines in bundle or manifest files",
    async () => (await import("./commands/arm.js")).addArmCommand,
  ],
  ["cancel", "remove pending deadlines", async () => (await import("./commands/cancel.js")).addCancelCommand],
  ["deadlines", "list pending deadlines", async () => (await import("./commands/deadlines.js")).addDeadlinesCommand],
  ["job", "keep, run and inspect recurring jobs", async () => (await import("./job/index.js")).addJobCommand],
  ["pact", "make Pact keys, and look transactions up", async () => (await import("./pact/index.js")).addPactCommand],
  ["fires", "list fires, or show one", async () => (await import("./commands/fires.js")).addFiresCommand],
  [
    "failures",
    "group failed fires by their error",
    async () => (await import("./commands/failures.js")).addFailuresCommand,
  ],
  [
    "recover",
    "retry, settle or discard failed fires",
    async () => (await import("./commands/recover.js")).addRecoverCommand,
  ],
  ["topics", "list topics with their backlog", async () => (await import("./commands/topics.js")).addTopicsCommand],
  ["topic", "pause, resume or limit a topic", async () => (await import("./commands/topics.js")).addTopicCommand],
  ["tail", "follow fires live, consuming nothing", async () => (await import("./commands/tail.js")).addTailCommand],
  ["tick", "fire what is due; move a manual clock", async () => (await import("./commands/tick.js")).addTickCommand],
  ["status", "show the server's time and counts", async () => (await import("./commands/status.js")).addStatusCommand],
  [
    "console",
    "print the link to the web console",
    async () => (await import("./commands/console.js")).addConsoleCommand,
  ],
  ["backup", "save a running server's records", async () => (await import("./commands/backup.js")).addBackupCommand],
  [
    "restore",
    "fill an empty store from a backup (no server)",
    async () => (await import("./commands/restore.js")).addRestoreCommand,
  ],
  [
    "check",
    "look for damage in a store (no server)",
    async () => (await import("./commands/check.js")).addCheckCommand,
  ],
  ["health", "ask whether a server is ready", async () => (await import("./commands/health.js")).addHealthCommand],
  ["next", "say when a schedule fires (no server)", async () => (await import("./commands/next.js")).addNextCommand],
  [
    "missed",
    "count the runs a schedule missed (no server)",
    async () => (await import("./commands/missed.js")).addMissedCommand,
  ],
];
