import type { Command } from "commander";
import { invalid } from "../../core/errors.js";
import { runUnderInit } from "../../targets/command/init.js";
import { type ConnectionOptions, clientCommand, clientOptionsOf, explained } from "../connection.js";
import { examples, flag } from "../flags.js";
import type { JobsSource } from "../jobs-file/source.js";
import { addLogFlags, type LogFlags } from "../server-flags.js";
import { Reloads, stopRequested } from "../shutdown.js";
import { addZoneDataFlag } from "../zone-data-flag.js";

interface WorkFlags extends ConnectionOptions, LogFlags {
  allowUnauthenticated?: boolean;
}

export function addWorkCommand(program: Command): void {
  const command = clientCommand(program, "work")
    .description("Run the targets of a jobs file for a sidecar elsewhere, until stopped. SIGHUP reloads the file.")
    .argument("<file>", "a jobs file; its jobs are not applied")
    .addOption(flag("--allow-unauthenticated", "run commands and use secrets for a sidecar that anyone can call"))
    .addHelpText(
      "after",
      examples(
        "tocsin work jobs.yaml",
        "tocsin work jobs.yaml --address https://tocsin:7446 --token-file worker.token",
      ),
    )
    .action((path: string, flags: WorkFlags) => work({ path }, flags));
  // A worker waits for its server without limit, and prints no response.
  for (const option of command.options) if (["timeout", "json"].includes(option.name())) option.hideHelp();
  addZoneDataFlag(command);
  addLogFlags(command);
}

async function work(source: JobsSource, flags: WorkFlags): Promise<void> {
  await runUnderInit();
  const reloads = new Reloads();
  const stopping = stopRequested();
  const [{ RemoteTargets }, { loadJobSet }, { createLogger }] = await Promise.all([
    import("../../host/remote-targets.js"),
    import("../jobs-file/source.js"),
    import("../logging.js"),
  ]);
  const logger = createLogger(flags);
  const { targets } = await loadJobSet(source, logger);
  if (targets.length === 0) throw invalid(`${source.path}: has no targets; give a job a command, or add "targets:"`);
  try {
    const { allowUnauthenticated } = flags;
    const remote = new RemoteTargets(targets, { client: clientOptionsOf(flags), allowUnauthenticated, logger });
    reloads.start(logger, async () => remote.update((await loadJobSet(source, logger)).targets));
    try {
      logger.info({ signal: await Promise.race([stopping, remote.refused]) }, "stopping");
    } finally {
      await reloads.stop();
      await remote.close();
    }
  } catch (error) {
    throw await explained(error, flags);
  }
}
