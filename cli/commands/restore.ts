import type { Command } from "commander";
import { invalid } from "../../core/errors.js";
import { type BackupSummary, checkBackupFile, KINDS, restoreBackupFile, totalOf } from "../../host/offline.js";
import { formatCount, progressReporter } from "../backup/progress.js";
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
      const report = progressReporter();
      const summary = await (options.check
        ? checkBackupFile(file, report)
        : restoreBackupFile(file, options.store, report));
      printSummary(summary, options);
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
