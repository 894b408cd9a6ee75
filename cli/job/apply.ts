import type { Command } from "commander";
import { invalid, quote } from "../../core/errors.js";
import { LOSS_REMEDY, lossText } from "../../core/job/loss.js";
import { ApplyJobsResponseSchema, type JobChange } from "../../gen/tocsin/v1/job_service_pb.js";
import { closedDatesChange } from "../calendar/calendar-text.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { examples, type FlagParser, typedFlag } from "../flags.js";
import { readJobsFile } from "../jobs-file/jobs-file.js";
import { printJson } from "../messages.js";
import { counted, print, remark } from "../terminal.js";
import { addZoneDataFlag } from "../zone-data-flag.js";
import { definitionFields, givenFields } from "./job-text.js";

interface ApplyOptions extends ConnectionOptions {
  dryRun?: boolean;
  prune?: boolean;
  prunePrefix?: string;
}

// An unset shell variable must not widen the pruning to every job.
const prefix: FlagParser<string> = (text, field) => {
  if (text === "") throw invalid(`${field}: is empty; give a prefix, or use --prune alone to prune among all jobs`);
  return text;
};

export function addApplyCommand(parent: Command): void {
  addZoneDataFlag(clientCommand(parent, "apply"))
    .summary("put the jobs of a YAML or JSON file")
    .description("Put the jobs of a YAML or JSON file, all or none, and print what changed. Its targets stay here.")
    .argument("<file>", 'a jobs file, or "-" for standard input')
    .addOption(typedFlag("--dry-run", "print what would change, and change nothing"))
    .addOption(typedFlag("--prune", "also delete the jobs that the file does not list"))
    .addOption(typedFlag("--prune-prefix <prefix>", "prune, but only jobs whose id starts with this", prefix))
    .addHelpText(
      "after",
      "\nA jobs file:\n  jobs:\n    report:\n      daily: 09:30\n      timezone: Europe/Berlin\n    sync:\n      every: 5m",
    )
    .addHelpText(
      "after",
      examples("tocsin job apply jobs.yaml --prune --dry-run", "tocsin job apply billing.yaml --prune-prefix billing/"),
    )
    .action(apply);
}

async function apply(path: string, options: ApplyOptions): Promise<void> {
  const { dryRun, prunePrefix } = options;
  const { jobs, locate, requireJobs, warningsAt } = await readJobsFile(path);
  requireJobs();
  const request = { jobs, prune: options.prune || prunePrefix !== undefined, prunePrefix, validateOnly: dryRun };
  const response = await withClient(options, (client, call) => client.jobs.applyJobs(request, call)).catch((error) => {
    throw locate(error);
  });
  for (const warning of warningsAt(Date.now())) remark(`warning: ${warning}`);
  for (const loss of response.losses) {
    const text = `pruning ${quote(loss.jobId)} ${dryRun ? "would drop" : "dropped"} ${lossText(loss)}`;
    remark(`warning: ${text}${dryRun && response.createdCount > 0 ? `; ${LOSS_REMEDY}` : ""}`);
  }
  if (options.json) return printJson(ApplyJobsResponseSchema, response);
  const { changes, createdCount, updatedCount, deletedCount, unchangedCount } = response;
  for (const line of changes.flatMap(linesOf)) print(line);
  const unlisted = createdCount + updatedCount + deletedCount - changes.length;
  if (unlisted > 0) remark(`The list leaves out ${counted(unlisted, "more change")}.`);
  if (changes.length > 0) print("");
  const counts = dryRun
    ? `Dry run: ${createdCount} to create, ${updatedCount} to update, ${deletedCount} to delete`
    : `${createdCount} created, ${updatedCount} updated, ${deletedCount} deleted`;
  print(`${counts}, ${unchangedCount} unchanged`);
}

function linesOf({ before, after }: JobChange): string[] {
  if (!after) return [`- ${before?.id}`];
  const now = definitionFields(after);
  if (!before) return [`+ ${after.id}`, ...givenFields(after).map(([field, value]) => `    ${field}: ${value}`)];
  const was = definitionFields(before);
  const changed = [...new Set([...was.keys(), ...now.keys()])].filter(
    (field) => field !== "closedDates" && was.get(field) !== now.get(field),
  );
  const dates = closedDatesChange(before.schedule?.calendar, after.schedule?.calendar);
  return [
    `~ ${after.id}`,
    ...(before.id === after.id ? [] : [`    id: ${before.id} -> ${after.id}`]),
    ...changed.map((field) => `    ${field}: ${was.get(field) ?? "(none)"} -> ${now.get(field) ?? "(none)"}`),
    ...(dates ? [`    closedDates: ${dates}`] : []),
  ];
}
