import type { Command } from "commander";
import { invalid, TocsinError } from "../../core/errors.js";
import { silentLogger } from "../../core/logger.js";
import type { BackupSummary } from "../../server/backup/backup-reader.js";
import { KINDS, totalOf } from "../../server/backup/format.js";
import { checkBackup, restoreBackup } from "../../server/backup/restore.js";
import { causeOf } from "../../server/file-errors.js";
import { openStore } from "../../server/store/open.js";
import { formatCount, progressReporter } from "../backup/progress.js";
import { fromStart, openRereadable, readOnce } from "../backup/rereadable.js";
import { CommandFailure, ExitCode } from "../failure.js";
import { examples, flag } from "../flags.js";
import { print, printTable } from "../terminal.js";

interface RestoreOptions {
  store: string;
  check?: boolean;
  json?: boolean;
}

export function addRestoreCommand(program: Command): void {
  program
    .command("restore")
    .description("Fill an empty store from a backup. No server may be using the store.")
    .argument("<file>", 'what "tocsin backup" wrote. - is standard input')
    .addOption(flag("--store <location>", "a directory, or a postgres:// URL").default(".tocsin"))
    .addOption(flag("--check", "only verify the backup, and touch no store"))
    .addOption(flag("--json", "print JSON"))
    .addHelpText(
      "after",
      examples(
        "tocsin restore tocsin.backup.gz --check",
        "tocsin restore tocsin.backup.gz --store /var/lib/tocsin",
        "tocsin backup - | tocsin restore - --store postgres://tocsin@db/tocsin",
      ),
    )
    .action(async (file: string, options: RestoreOptions) => {
      if (file === "-" && process.stdin.isTTY) throw invalid("pipe a backup to standard input, or give a file");
      const summary = options.check
        ? await reading(file, checkBackup(readOnce(file), progressReporter()))
        : await restore(file, options.store);
      printSummary(summary, options);
    });
}

async function restore(path: string, location: string): Promise<BackupSummary> {
  if (location === "memory") throw invalid('--store: "memory" keeps nothing; give a directory or a postgres:// URL');
  const report = progressReporter();
  const file = await reading(path, openRereadable(path));
  try {
    // Before the store is so much as opened, so that a bad backup leaves nothing behind.
    const summary = await reading(path, checkBackup(fromStart(file), report));
    const store = await openStore(location, "--store", silentLogger);
    try {
      await restoreBackup(fromStart(file), store, (step, recordCount) =>
        report(step, recordCount, step === "clearing" ? undefined : totalOf(summary.counts)),
      );
    } catch (error) {
      if (error instanceof TocsinError && error.code === "failed_precondition") throw error;
      const message = `the restore is unfinished, so run it again: ${(error as Error).message}`;
      throw new CommandFailure(ExitCode.failure, message, { cause: error });
    } finally {
      await store.close();
    }
    return summary;
  } finally {
    await file.close();
  }
}

/** Puts the file's name before what is wrong with it. */
function reading<T>(path: string, work: Promise<T>): Promise<T> {
  const name = path === "-" ? "standard input" : path;
  return work.catch((error: NodeJS.ErrnoException) => {
    if (error instanceof TocsinError) throw invalid(`${name}: ${error.message}`);
    throw error.syscall ? invalid(`${name}: cannot be read (${causeOf(error)}); check the path`) : error;
  });
}

function printSummary(summary: BackupSummary, { check, json }: RestoreOptions): void {
  if (json) {
    print(JSON.stringify(summary));
    return;
  }
  printTable([
    ["taken at", summary.takenAt],
    ["server version", summary.serverVersion],
    ...KINDS.map((kind) => [kind, formatCount(summary.counts[kind])]),
  ]);
  print(check ? "the backup is whole" : `restored ${formatCount(totalOf(summary.counts))} records`);
}
