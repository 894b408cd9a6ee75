import { create } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import { quote } from "../../core/errors.js";
import { type Fire, FireCause, type FireState } from "../../gen/tocsin/v1/fire_pb.js";
import { ListFiresResponseSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { jobFireOf, nameOf, noteOf, STATES, stateOf } from "../fire-text.js";
import { examples, oneOf, typedFlag } from "../flags.js";
import { formatTimestamp, printJson } from "../messages.js";
import { limitFlag, MORE_REMARK, readPages } from "../paging.js";
import { printTable, remark } from "../terminal.js";

interface HistoryOptions extends ConnectionOptions {
  state?: FireState;
  limit: number;
}

export function addHistoryCommand(parent: Command): void {
  clientCommand(parent, "history")
    .summary("list a job's fires and their outcomes")
    .description("List a job's fires, newest first, with their results, errors and skips. The job may be deleted.")
    .argument("<id>", "the job's id")
    .addOption(typedFlag("--state <state>", `only those that are ${Object.keys(STATES).join(", ")}`, oneOf(STATES)))
    .addOption(limitFlag())
    .addHelpText("after", examples("tocsin job history report", "tocsin job history report --state failed --json"))
    .action(showHistory);
}

async function showHistory(id: string, options: HistoryOptions): Promise<void> {
  const { Code, ConnectError } = await import("@connectrpc/connect");
  const { job, fires, nextPageToken } = await withClient(options, async (client, call) => {
    const { items: fires, nextPageToken } = await readPages(options.limit, async (page) => {
      const response = await client.fires.listFires({ jobId: id, state: options.state, ...page }, call);
      return { items: response.fires, nextPageToken: response.nextPageToken };
    });
    const found = await client.jobs.getJob({ id }, call).catch(async (error: unknown) => {
      if (ConnectError.from(error).code !== Code.NotFound) throw error;
      // With no fires at all, the id is more likely mistyped than deleted.
      if ((await client.fires.listFires({ jobId: id, pageSize: 1 }, call)).fires.length === 0) throw error;
    });
    return { job: found?.job, fires, nextPageToken };
  });
  if (options.json) {
    return printJson(ListFiresResponseSchema, create(ListFiresResponseSchema, { fires, nextPageToken }));
  }
  if (!job) remark(`Job ${quote(id)} has been deleted.`);
  if (fires.length === 0) return remark("No fires.");
  printTable([
    ["ID", "DUE", "STATE", "ATTEMPT", "CAUSE", "MISSED", "REVISION", "OUTCOME"],
    ...fires.map((fire) => [
      fire.id,
      formatTimestamp(fire.scheduledAt),
      stateOf(fire),
      String(fire.attempt),
      nameOf(FireCause, jobFireOf(fire)?.cause ?? 0),
      String(jobFireOf(fire)?.missedCount || ""),
      `${jobFireOf(fire)?.revision}${job && isFromOlderDefinition(fire, job) ? " (older)" : ""}`,
      noteOf(fire),
    ]),
  ]);
  if (nextPageToken !== "") remark(MORE_REMARK);
}

/** A job that is deleted and put again counts its revisions from 1 again. */
function isFromOlderDefinition(fire: Fire, { revision, createdAt }: Job): boolean {
  if (jobFireOf(fire)?.revision !== revision) return true;
  return fire.firedAt !== undefined && createdAt !== undefined && timestampMs(fire.firedAt) < timestampMs(createdAt);
}
