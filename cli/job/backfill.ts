import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import type { TocsinClient } from "../../client/index.js";
import { invalid, quote } from "../../core/errors.js";
import { toTimestamp } from "../../core/messages.js";
import { DAY_MS } from "../../core/schedule/gregorian.js";
import { parseInstant } from "../../core/schedule/instant.js";
import { instantReaching } from "../../core/schedule/zone.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import { type BackfillJobResponse, BackfillJobResponseSchema } from "../../gen/tocsin/v1/job_service_pb.js";
import { DATE, DateProblem, readDate } from "../calendar/written-date.js";
import { confirm } from "../confirm.js";
import { type Call, type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { CommandFailure } from "../failure.js";
import { examples, type FlagParser, typedFlag } from "../flags.js";
import { formatTimestamp, printJson } from "../messages.js";
import { counted, print, remark } from "../terminal.js";
import { timeCells } from "../zoned-time.js";
import { printBatches, requireAllDone, waitFlag, waitForBatch } from "./batch.js";
import { underRequestId } from "./request-id.js";

/** An instant, or a whole day of the job's zone, counted from 1970-01-01. */
type Bound = { readonly atMs: number } | { readonly day: number };

interface BackfillOptions extends ConnectionOptions {
  from: Bound;
  to: Bound;
  yes?: boolean;
  dryRun?: boolean;
  wait?: boolean;
  requestId?: string;
}

const PLAIN_DATE = new RegExp(`^${DATE}$`, "i");

function bound(rounding: "up" | "down"): FlagParser<Bound> {
  return (text, field) => {
    if (!PLAIN_DATE.test(text.trim())) {
      if (/\d{4}/.test(text)) return { atMs: parseInstant(text, field, rounding) };
      throw invalid(
        `${field}: ${quote(text)} is not a date or an instant; write it like 2030-01-31 or 2030-01-31T09:00:00Z`,
      );
    }
    try {
      return { day: readDate(text.trim()) };
    } catch (error) {
      throw error instanceof DateProblem ? invalid(`${field}: ${error.message}`) : error;
    }
  };
}

export function addBackfillCommand(parent: Command): void {
  clientCommand(parent, "backfill")
    .summary("run the occurrences of a past range")
    .description(
      "Run each occurrence of a past range once, oldest first, even if the job is paused or has run them before. " +
        'It shows them and asks first. The schedule is left alone. Follow or cancel it with "tocsin job batch".',
    )
    .argument("<id>", "the job's id")
    .addOption(
      typedFlag(
        "--from <time>",
        "the start: a date in the job's zone, or an instant",
        bound("up"),
      ).makeOptionMandatory(),
    )
    .addOption(
      typedFlag(
        "--to <time>",
        "the end, which is included: a date stands for that whole day",
        bound("down"),
      ).makeOptionMandatory(),
    )
    .addOption(typedFlag("-y, --yes", "start without asking"))
    .addOption(typedFlag("--dry-run", "only show the occurrences").conflicts("wait"))
    .addOption(waitFlag())
    .addOption(typedFlag("--request-id <id>", "makes it safe to repeat: the same id gives the same backfill"))
    .addHelpText(
      "after",
      examples(
        "tocsin job backfill report --from 2030-01-01 --to 2030-01-07",
        "tocsin job backfill sync --from 2030-01-07T22:00:00Z --to 2030-01-08T03:00:00Z --yes --wait",
      ),
    )
    .action((id: string, options: BackfillOptions) => backfill(id, options).catch(throwWithFlagNames));
}

async function backfill(id: string, options: BackfillOptions): Promise<void> {
  const { job, range, preview } = await withClient(options, async (client, call) => {
    const job = (await client.jobs.getJob({ id }, call)).job as Job;
    const range = await rangeOf(options, zoneOf(job), client, call);
    const request = { id, ...range, dryRun: true, requestId: options.requestId ?? "" };
    return { job, range, preview: await client.jobs.backfillJob(request, call) };
  });
  if (options.dryRun && options.json) return printJson(BackfillJobResponseSchema, preview);
  for (const line of previewLines(job, range, preview)) (options.dryRun ? print : remark)(line);
  if (options.dryRun) return;
  // A repeat starts nothing, and the server refuses an empty range with the reason.
  if (!options.yes && !preview.batch && preview.count > 0) await confirm(`Make ${counted(preview.count, "fire")}?`);

  const response = await underRequestId(options.requestId, (requestId) =>
    withClient(options, async (client, call) => {
      const started = await client.jobs.backfillJob({ id, ...range, requestId }, call);
      return options.wait && started.batch
        ? { ...started, batch: await waitForBatch(started.batch, client, call) }
        : started;
    }),
  );
  const { batch } = response;
  if (options.json) printJson(BackfillJobResponseSchema, response);
  else if (batch) printBatches([batch]);
  if (batch && options.wait) requireAllDone(batch);
  else if (batch) remark(`Follow it with: tocsin job batch get ${batch.id} --wait`);
}

interface Range {
  readonly startAt: Timestamp;
  readonly endAt: Timestamp;
}

function zoneOf(job: Job): string {
  return job.schedule?.timezone || "UTC";
}

async function rangeOf({ from, to }: BackfillOptions, zone: string, client: TocsinClient, call: Call): Promise<Range> {
  const startOf = (day: number) => instantReaching(day * DAY_MS, zone);
  const startAt = toTimestamp("day" in from ? startOf(from.day) : from.atMs);
  if ("atMs" in to) return { startAt, endAt: toTimestamp(to.atMs) };
  // Today ends at the server's present. A later day stays as it is, for the server to refuse.
  const nowMs = timestampMs((await client.scheduler.getStatus({}, call)).now as Timestamp);
  const lastMs = startOf(to.day + 1) - 1;
  return { startAt, endAt: toTimestamp(startOf(to.day) <= nowMs ? Math.min(lastMs, nowMs) : lastMs) };
}

function previewLines(
  job: Job,
  range: Range,
  { batch, count, firstOccurrences, lastOccurrence }: BackfillJobResponse,
): string[] {
  const row = (at: Timestamp) => `  ${timeCells(timestampMs(at), zoneOf(job)).join("  ")}`;
  const { startAt = range.startAt, endAt = range.endAt } = batch?.backfill ?? {};
  const lines = [
    `Job ${job.id} has ${counted(count, "occurrence")} from ${formatTimestamp(startAt)} to ${formatTimestamp(endAt)}.`,
    ...firstOccurrences.map(row),
  ];
  if (count > firstOccurrences.length + 1) lines.push(`  and ${count - firstOccurrences.length - 1} more before`);
  if (count > firstOccurrences.length && lastOccurrence) lines.push(row(lastOccurrence));
  if (job.startAt && timestampMs(job.startAt) > timestampMs(startAt)) {
    lines.push(`It has none before its startAt, ${formatTimestamp(job.startAt)}.`);
  }
  if (job.endAt && timestampMs(job.endAt) < timestampMs(endAt)) {
    lines.push(`It has none after its endAt, ${formatTimestamp(job.endAt)}.`);
  }
  if (batch) lines.push(`This request id has already started them, as batch ${batch.id}.`);
  return lines;
}

function throwWithFlagNames(error: unknown): never {
  if (!(error instanceof CommandFailure)) throw error;
  const message = error.message.replace(/^startAt: /, "--from: ").replace(/^endAt: /, "--to: ");
  throw new CommandFailure(error.exitCode, message, { cause: error });
}
