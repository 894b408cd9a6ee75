import { create } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import { quote } from "../../core/errors.js";
import { type Fire, FireCause, type FireState } from "../../gen/tocsin/v1/fire_pb.js";
import { ListFiresResponseSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import { type JobEvent, JobEventKind } from "../../gen/tocsin/v1/job_history_pb.js";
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
    .summary("list a job's fires, changes and pauses")
    .description("List a job's fires with their outcomes, and its changes and pauses, newest first. It may be deleted.")
    .argument("<id>", "the job's id")
    .addOption(typedFlag("--state <state>", `only fires that are ${Object.keys(STATES).join(", ")}`, oneOf(STATES)))
    .addOption(limitFlag())
    .addHelpText("after", examples("tocsin job history report", "tocsin job history report --state failed --json"))
    .action(showHistory);
}

async function showHistory(id: string, options: HistoryOptions): Promise<void> {
  const { Code, ConnectError } = await import("@connectrpc/connect");
  const { job, fires, events, nextPageToken } = await withClient(options, async (client, call) => {
    const { items: fires, nextPageToken } = await readPages(options.limit, async (page) => {
      const response = await client.fires.listFires({ jobId: id, state: options.state, ...page }, call);
      return { items: response.fires, nextPageToken: response.nextPageToken };
    });
    // One page holds all that a job keeps. The public may list a job's fires, but not its events.
    const { events } = await client.jobs.listJobEvents({ jobId: id, pageSize: 1000 }, call).catch((error: unknown) => {
      if (![Code.Unauthenticated, Code.PermissionDenied].includes(ConnectError.from(error).code)) throw error;
      return { events: [] as JobEvent[] };
    });
    const found = await client.jobs.getJob({ id }, call).catch(async (error: unknown) => {
      if (ConnectError.from(error).code !== Code.NotFound) throw error;
      if (events.length > 0) return;
      // With no history at all, the id is more likely mistyped than deleted.
      if ((await client.fires.listFires({ jobId: id, pageSize: 1 }, call)).fires.length === 0) throw error;
    });
    return { job: found?.job, fires, events, nextPageToken };
  });
  if (options.json) {
    return printJson(ListFiresResponseSchema, create(ListFiresResponseSchema, { fires, nextPageToken }));
  }
  if (!job) remark(`Job ${quote(id)} has been ${events[0]?.kind === JobEventKind.RENAMED ? "renamed" : "deleted"}.`);
  if (fires.length === 0) remark("No fires.");
  const rows = interleave(fires, options.state === undefined ? events : [], nextPageToken === "", job);
  if (rows.length === 0) return;
  printTable([["ID", "DUE", "STATE", "ATTEMPT", "CAUSE", "MISSED", "REVISION", "OUTCOME"], ...rows]);
  if (nextPageToken !== "") remark(MORE_REMARK);
}

/** Newest first. Unless the fires are all there are, the events end where they do. */
function interleave(fires: Fire[], events: JobEvent[], isWhole: boolean, job: Job | undefined): string[][] {
  const rest = [...events];
  const rows: string[][] = [];
  for (const fire of fires) {
    while (rest[0] && isAfter(rest[0], fire)) rows.push(eventRow(rest.shift() as JobEvent));
    rows.push(fireRow(fire, job));
  }
  return isWhole ? [...rows, ...rest.map(eventRow)] : rows;
}

/** Within one millisecond, a job's creation comes before its fires, and anything else after them. */
function isAfter({ at, kind }: JobEvent, { firedAt }: Fire): boolean {
  const gapMs = at && firedAt ? timestampMs(at) - timestampMs(firedAt) : 0;
  return gapMs > 0 || (gapMs === 0 && kind !== JobEventKind.CREATED);
}

function fireRow(fire: Fire, job: Job | undefined): string[] {
  return [
    fire.id,
    formatTimestamp(fire.scheduledAt),
    stateOf(fire),
    String(fire.attempt),
    nameOf(FireCause, jobFireOf(fire)?.cause ?? 0),
    String(jobFireOf(fire)?.missedCount || ""),
    `${jobFireOf(fire)?.revision}${job && isFromOlderDefinition(fire, job) ? " (older)" : ""}`,
    noteOf(fire),
  ];
}

function eventRow({ kind, at, revision, changedFields, detail }: JobEvent): string[] {
  const note = [changedFields.join(", "), detail].filter(Boolean).join(": ");
  return ["(job)", formatTimestamp(at), nameOf(JobEventKind, kind), "", "", "", String(revision), note];
}

/** A job that is deleted and put again counts its revisions from 1 again. */
function isFromOlderDefinition(fire: Fire, { revision, createdAt }: Job): boolean {
  if (jobFireOf(fire)?.revision !== revision) return true;
  return fire.firedAt !== undefined && createdAt !== undefined && timestampMs(fire.firedAt) < timestampMs(createdAt);
}
