import type { Command } from "commander";
import { examples } from "../flags.js";
import { addImportCommand } from "../import/command.js";
import { addApplyCommand } from "./apply.js";
import { addBackfillCommand } from "./backfill.js";
import { addBatchCommand } from "./batch.js";
import { addHistoryCommand } from "./history.js";
import { addDeleteCommand, addPauseCommand, addResumeCommand } from "./lifecycle.js";
import { addPutCommand } from "./put.js";
import { addRunCommand, addSimulateCommand } from "./run.js";
import { addGetCommand, addListCommand } from "./show.js";
import { addWhyCommand } from "./why.js";

export function addJobCommand(program: Command): void {
  const job = program
    .command("job")
    .description("Keep recurring jobs, run them and see what they did.")
    .addHelpText(
      "after",
      examples(
        'tocsin job put report "0 9 * * MON-FRI" --timezone Europe/Berlin',
        "tocsin job apply jobs.yaml --dry-run",
        "tocsin job history report",
      ),
    )
    .addHelpText("after", "\nHere only the common options and --limit can be set by TOCSIN_* variables.");
  for (const add of [
    addPutCommand,
    addApplyCommand,
    addImportCommand,
    addGetCommand,
    addListCommand,
    addPauseCommand,
    addResumeCommand,
    addDeleteCommand,
    addRunCommand,
    addSimulateCommand,
    addBatchCommand,
    addBackfillCommand,
    addHistoryCommand,
    addWhyCommand,
  ]) {
    add(job);
  }
}
