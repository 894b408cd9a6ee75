import type { Command } from "commander";
import { quote } from "../../core/errors.js";
import { MAX_INT32 } from "../../core/limits.js";
import { JobAction, PutJobResponseSchema } from "../../gen/tocsin/v1/job_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { nameOf } from "../fire-text.js";
import { examples, integer, typedFlag } from "../flags.js";
import { printJson } from "../messages.js";
import { print, remark } from "../terminal.js";
import { calendarWarningOf } from "./calendar-warning.js";
import { addDefinitionFlags, nonEmptyId, readDefinition, throwWithoutPath } from "./definition-flags.js";
import { outlookOf } from "./job-text.js";

interface PutOptions extends ConnectionOptions {
  expectedRevision?: number;
  renamedFrom?: string;
}

export function addPutCommand(parent: Command): void {
  addDefinitionFlags(clientCommand(parent, "put"))
    .summary("create or replace a job")
    .description("Create a job, or replace its whole definition. The same definition again changes nothing.")
    .addOption(
      typedFlag("--expected-revision <number>", "fail unless it is at this revision; 0 is new", integer(0, MAX_INT32)),
    )
    .addOption(
      typedFlag("--renamed-from <id>", "take over the job with this id: its state, history and keys", nonEmptyId),
    )
    .addHelpText(
      "after",
      examples(
        `tocsin job put report "0 9 * * MON-FRI" --timezone Europe/Berlin --payload '{"to": "ops"}'`,
        "tocsin job put digest --daily 07:00 --target mail",
        "tocsin job put close --cron '0 17 L * *' --closed-days-of-week sat,sun --calendar holidays.ics --roll previous",
        "tocsin job put sync --every 5m --overlap skip --jitter 30s",
        "tocsin job put launch --at 2030-01-31T09:00:00Z --max-attempts 1 --delete-after-run",
      ),
    )
    .action(put);
}

async function put(id: string, cronWords: string[], options: PutOptions, command: Command): Promise<void> {
  const { expectedRevision, renamedFrom = "" } = options;
  const request = { job: { ...(await readDefinition(command, id, cronWords)), renamedFrom }, expectedRevision };
  const response = await withClient(options, (client, call) => client.jobs.putJob(request, call)).catch(
    throwWithoutPath,
  );
  const { job, action } = response;
  const warning = job && calendarWarningOf(job, Date.now());
  if (warning) remark(`warning: ${warning}`);
  if (options.json) return printJson(PutJobResponseSchema, response);
  if (action === JobAction.ALREADY_RAN || !job) {
    return print(`Job ${quote(id)} has run and was deleted, so nothing was stored. To run it again, delete it first.`);
  }
  print(`Job ${quote(id)} ${nameOf(JobAction, action)}, revision ${job.revision}: ${job.summary}`);
  print(outlookOf(job));
}
