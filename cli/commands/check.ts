import type { Command } from "commander";
import { type CheckReport, checkStore } from "../../host/offline.js";
import { formatCount } from "../backup/progress.js";
import { CommandFailure } from "../failure.js";
import { examples, flag } from "../flags.js";
import { counted, print, printTable } from "../terminal.js";

/** Apart from the other codes, so that a script can tell a damaged store from a check that could not run. */
const DAMAGED_EXIT_CODE = 4;

export function addCheckCommand(program: Command): void {
  program
    .command("check")
    .description(
      "Compare a store's records, indexes and counts, and change nothing. No server may be using a directory. " +
        `Exits with ${DAMAGED_EXIT_CODE} if the store is damaged.`,
    )
    .addOption(flag("--store <location>", "a directory, or a postgres:// URL").default(".tocsin"))
    .addOption(flag("--json", "print JSON"))
    .addHelpText(
      "after",
      examples("tocsin check --store /var/lib/tocsin", "tocsin check --store postgres://tocsin@db/tocsin"),
    )
    .action(async (options: { store: string; json?: boolean }) => {
      const report = await checkStore(options.store, "--store");
      if (options.json) print(JSON.stringify(report));
      else printReport(report);
      if (report.problemCount === 0) return;
      const message = `the store is damaged (${counted(report.problemCount, "problem")}). ${report.remedies.join(" ")}`;
      throw new CommandFailure(DAMAGED_EXIT_CODE, message);
    });
}

function printReport({ formatVersion, records, setAside, problems, problemCount }: CheckReport): void {
  if (formatVersion !== undefined) {
    printTable([
      ["format version", String(formatVersion)],
      ...Object.entries(records).map(([kind, count]) => [kind, formatCount(count)]),
      ["set aside", formatCount(setAside)],
    ]);
  }
  for (const problem of problems) print(problem);
  if (problemCount > problems.length) print(`and ${formatCount(problemCount - problems.length)} more`);
  if (problemCount === 0) print("the store is sound");
}
