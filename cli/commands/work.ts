import type { Command } from "commander";
import { invalid } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import type { JobSet } from "../../host/job-set.js";
import type { Workload } from "../../host/remote-targets.js";
import { runUnderInit } from "../../targets/command/init.js";
import { type ConnectionOptions, clientCommand, clientOptionsOf, explained } from "../connection.js";
import { examples, flag, typedFlag } from "../flags.js";
import { journalFlag } from "../pact/journal-flag.js";
import { addLogFlags, type LogFlags } from "../server-flags.js";
import { exitSoon, Reloads, stopRequested } from "../shutdown.js";
import { addZoneDataFlag } from "../zone-data-flag.js";

interface WorkFlags extends ConnectionOptions, LogFlags {
  allowUnauthenticated?: boolean;
  journal?: string;
  replaceJournal?: string;
  resolvers?: string;
}

export function addWorkCommand(program: Command): void {
  const command = clientCommand(program, "work")
    .description("Run the targets of a jobs file for a sidecar elsewhere, until stopped. SIGHUP reloads the file.")
    .argument("<file>", "a jobs file; its jobs are not applied")
    .addOption(flag("--allow-unauthenticated", "run commands and use secrets for a sidecar that anyone can call"))
    .addOption(journalFlag("run the Pact targets, and no others, with their journal here"))
    .addOption(typedFlag("--replace-journal <id>", "take the place of this journal, forgetting what it has paid"))
    .addOption(flag("--resolvers <module>", "an ES module whose named exports are the Pact targets' resolvers"))
    .addHelpText(
      "after",
      examples(
        "tocsin work jobs.yaml",
        "tocsin work jobs.yaml --address https://tocsin:7446 --token-file worker.token",
        "tocsin work jobs.yaml --journal /var/lib/tocsin-journal",
      ),
    )
    .action((path: string, flags: WorkFlags) =>
      // A module of resolvers may hold a timer or a connection open.
      work(path, flags).finally(() => flags.resolvers && exitSoon()),
    );
  // A worker waits for its server without limit, and prints no response.
  for (const option of command.options) if (["timeout", "json"].includes(option.name())) option.hideHelp();
  addZoneDataFlag(command);
  addLogFlags(command);
}

async function work(path: string, flags: WorkFlags): Promise<void> {
  const { journal } = flags;
  if (journal === undefined) {
    for (const name of ["replaceJournal", "resolvers"] as const) {
      if (flags[name] !== undefined) throw invalid(`${name}: goes with --journal; add that, or leave it out`);
    }
    await runUnderInit();
  }
  const reloads = new Reloads();
  const stopping = stopRequested();
  const [{ RemoteTargets }, { createLogger }] = await Promise.all([
    import("../../host/remote-targets.js"),
    import("../logging.js"),
  ]);
  const logger = createLogger(flags);
  // An executor runs nothing else, since a command of its own process could read its key files.
  const workload =
    journal === undefined
      ? await openTargets(path, logger)
      : await (await import("../pact/workload.js")).openPactTargets(path, { ...flags, journal }, logger);
  try {
    const { allowUnauthenticated } = flags;
    const remote = new RemoteTargets(workload.targets, {
      client: clientOptionsOf(flags),
      allowUnauthenticated,
      logger,
    });
    const failed = new Promise<never>((_, reject) => workload.run?.(remote).catch(reject));
    reloads.start(logger, async () => remote.update(await workload.reload()));
    try {
      logger.info({ signal: await Promise.race([stopping, remote.refused, failed]) }, "stopping");
    } finally {
      await reloads.stop();
      await Promise.all([remote.close(), workload.close?.()]);
    }
  } catch (error) {
    throw await explained(error, flags);
  } finally {
    await workload.close?.();
  }
}

async function openTargets(path: string, logger: Logger): Promise<Workload> {
  const [{ loadJobSet }, { PACT_ELSEWHERE }] = await Promise.all([
    import("../jobs-file/source.js"),
    import("../../host/target-workers.js"),
  ]);
  const runnable = ({ targets, pactTargets }: JobSet) => {
    if (pactTargets.length > 0) logger.warn({ targets: pactTargets }, PACT_ELSEWHERE);
    return targets;
  };
  const first = await loadJobSet({ path }, logger);
  if (!first.targets.length && first.pactTargets.length) {
    throw invalid(
      `${path}: has only Pact targets, which need a journal; add --journal with a directory or a postgres:// URL`,
    );
  }
  if (!first.targets.length) throw invalid(`${path}: has no targets; give a job a command, or add "targets:"`);
  return { targets: runnable(first), reload: async () => runnable(await loadJobSet({ path }, logger)) };
}
