import { create } from "@bufbuild/protobuf";
import type { Command, Option } from "commander";
import type { TocsinClient } from "../../client/index.js";
import { MAX_INT32 } from "../../core/limits.js";
import { toDuration } from "../../core/messages.js";
import { type Batch, BatchState } from "../../gen/tocsin/v1/job_pb.js";
import { GetBatchResponseSchema, ListBatchesResponseSchema } from "../../gen/tocsin/v1/job_service_pb.js";
import { type Call, type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { CommandFailure, ExitCode } from "../failure.js";
import { nameOf } from "../fire-text.js";
import { duration, examples, integer, typedFlag } from "../flags.js";
import { formatTimestamp, printJson } from "../messages.js";
import { limitFlag, MORE_REMARK, readPages } from "../paging.js";
import { printTable, remark } from "../terminal.js";
import { formatSpan } from "./job-text.js";
import { pollUntil } from "./poll.js";
import { underRequestId } from "./request-id.js";

interface BatchOptions extends ConnectionOptions {
  wait?: boolean;
}

interface StartOptions extends BatchOptions {
  count: number;
  interval?: number;
  requestId?: string;
}

export function waitFlag(): Option {
  return typedFlag("--wait", "report progress until it ends; exit with 1 unless every fire is done");
}

export function addBatchCommand(parent: Command): void {
  const batch = parent
    .command("batch")
    .summary("start, show, list or cancel a series of runs")
    .description("A batch is a series of manual runs of a job, or a backfill. It survives restarts.")
    .addHelpText("after", examples("tocsin job batch start sync --count 10 --wait", "tocsin job batch list sync"));
  clientCommand(batch, "start")
    .description("Start a batch. Its first run is due at once.")
    .argument("<job>", "the job's id")
    .addOption(
      typedFlag(
        "--count <count>",
        "how many runs, within the server's --batch-min and --batch-max",
        integer(0, MAX_INT32),
      ).makeOptionMandatory(),
    )
    .addOption(
      typedFlag("--interval <duration>", "the time between them (default: the server's --batch-interval)", duration),
    )
    .addOption(typedFlag("--request-id <id>", "makes it safe to repeat: the same id gives the same batch"))
    .addOption(waitFlag())
    .addHelpText("after", examples("tocsin job batch start sync --count 10 --interval 30s --wait"))
    .action((jobId: string, options: StartOptions) => {
      const { count } = options;
      const interval = options.interval === undefined ? undefined : toDuration(options.interval);
      return underRequestId(options.requestId, (requestId) =>
        show(options, (client, call) => client.jobs.startBatch({ jobId, count, interval, requestId }, call)),
      );
    });
  clientCommand(batch, "get")
    .description("Show a batch's progress.")
    .argument("<batch>", "the batch's id")
    .addOption(waitFlag())
    .action((id: string, options: BatchOptions) => show(options, (client, call) => client.jobs.getBatch({ id }, call)));
  clientCommand(batch, "list")
    .description("List a job's batches, newest first.")
    .argument("<job>", "the job's id")
    .addOption(limitFlag())
    .action(list);
  clientCommand(batch, "cancel")
    .description("Stop a batch from making more fires.")
    .argument("<batch>", "the batch's id")
    .action((id: string, options: BatchOptions) =>
      show(options, (client, call) => client.jobs.cancelBatch({ id }, call)),
    );
}

export function printBatches(batches: readonly Batch[]): void {
  printTable([
    ["ID", "JOB", "STATE", "FIRED", "DONE", "FAILED", "INTERVAL", "NEXT"],
    ...batches.map((batch) => [
      batch.id,
      batch.jobId,
      nameOf(BatchState, batch.state),
      `${madeCountOf(batch)}/${batch.count}`,
      String(batch.doneCount),
      String(batch.failedCount),
      batch.backfill
        ? `backfill of ${formatTimestamp(batch.backfill.startAt)} to ${formatTimestamp(batch.backfill.endAt)}`
        : formatSpan(batch.interval),
      formatTimestamp(batch.backfill?.nextOccurrenceAt ?? batch.nextFireAt),
    ]),
  ]);
}

function madeCountOf({ backfill, fireIds }: Batch): number {
  return backfill?.madeCount ?? fireIds.length;
}

function progressOf(batch: Batch): string {
  const { id, count, doneCount, failedCount } = batch;
  return `Batch ${id}: ${madeCountOf(batch)} of ${count} fired, ${doneCount} done, ${failedCount} failed.`;
}

async function show(
  options: BatchOptions,
  request: (client: TocsinClient, call: Call) => Promise<{ batch?: Batch | undefined }>,
): Promise<void> {
  const batch = await withClient(options, async (client, call) => {
    const { batch: first } = await request(client, call);
    return first && options.wait ? waitForBatch(first, client, call) : first;
  });
  // Starting, getting and cancelling all answer in this shape.
  if (options.json) printJson(GetBatchResponseSchema, create(GetBatchResponseSchema, { batch }));
  else if (batch) printBatches([batch]);
  if (options.wait && batch) requireAllDone(batch);
}

export function requireAllDone({ doneCount, count }: Batch): void {
  if (doneCount < count) throw new CommandFailure(ExitCode.failure, `only ${doneCount} of ${count} runs are done`);
}

export async function waitForBatch(first: Batch, client: TocsinClient, call: Call): Promise<Batch> {
  const { Code, ConnectError } = await import("@connectrpc/connect");
  // The batch's counts leave out fires that were skipped or are past the retention, so they may never add up.
  const isFinished = (fireId: string) =>
    client.fires.getFire({ fireId }, call).then(
      ({ fire }) => fire?.finishedAt !== undefined,
      (error: unknown) => ConnectError.from(error).code === Code.NotFound || Promise.reject(error),
    );
  let batch = first;
  let reported = "";
  let finished = 0;
  return pollUntil(
    false,
    (hasEnded) => hasEnded,
    async () => {
      const { state, fireIds, backfill } = batch;
      while (finished < fireIds.length && (await isFinished(fireIds[finished] as string))) finished++;
      const hasEnded = state !== BatchState.RUNNING && finished === fireIds.length && !backfill?.unfinishedCount;
      batch = (await client.jobs.getBatch({ id: first.id }, call)).batch ?? batch;
      if (progressOf(batch) !== reported) remark(progressOf(batch));
      reported = progressOf(batch);
      return hasEnded;
    },
    call,
  ).then(() => batch);
}

async function list(jobId: string, options: ConnectionOptions & { limit: number }): Promise<void> {
  const { items: batches, nextPageToken } = await withClient(options, (client, call) =>
    readPages(options.limit, async (page) => {
      const response = await client.jobs.listBatches({ jobId, ...page }, call);
      return { items: response.batches, nextPageToken: response.nextPageToken };
    }),
  );
  if (options.json) {
    return printJson(ListBatchesResponseSchema, create(ListBatchesResponseSchema, { batches, nextPageToken }));
  }
  if (batches.length > 0) printBatches(batches);
  else remark("No batches.");
  if (nextPageToken !== "") remark(MORE_REMARK);
}
