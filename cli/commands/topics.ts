import { create } from "@bufbuild/protobuf";
import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import type { TocsinClient } from "../../client/index.js";
import { invalid, quote } from "../../core/errors.js";
import { MAX_INT32 } from "../../core/limits.js";
import { spanMs, toDuration } from "../../core/messages.js";
import { formatDuration } from "../../core/schedule/duration.js";
import {
  LimitTopicResponseSchema,
  ListTopicsResponseSchema,
  PauseTopicResponseSchema,
  ResumeTopicResponseSchema,
  type Topic,
} from "../../gen/tocsin/v1/topic_pb.js";
import { type Call, type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { duration, examples, type FlagParser, integer, typedFlag } from "../flags.js";
import { printJson } from "../messages.js";
import { limitFlag, MORE_REMARK, readPages } from "../paging.js";
import { remarkIfTargetMeant } from "../target-hint.js";
import { counted, print, printTable, remark } from "../terminal.js";

interface LimitOptions extends ConnectionOptions {
  maxInFlight?: number;
  rate?: { count: number; perMs: number };
}

const count: FlagParser<number> = (text, field) =>
  text.trim().toLowerCase() === "none" ? 0 : integer(0, MAX_INT32)(text, field, undefined);

/** `100` and `100/s`, `5/m`, `20/15m`. */
const rate: FlagParser<LimitOptions["rate"]> = (text, field) => {
  const [, amount, span = "s"] = /^\s*(\d+|none)\s*(?:\/\s*(\w.*?))?\s*$/i.exec(text) ?? [];
  if (amount === undefined) {
    throw invalid(`${field}: ${quote(text)} is not valid; write it like 100/s, 20/15m or "none"`);
  }
  const perMs = duration(/^\d/.test(span) ? span : `1${span}`, field, undefined);
  return { count: count(amount, field, undefined), perMs };
};

export function addTopicsCommand(program: Command): void {
  clientCommand(program, "topics")
    .description("List topics with their backlog, subscribers, pause and limits.")
    .addOption(limitFlag())
    .addHelpText("after", examples("tocsin topics", "tocsin topics --limit all --json"))
    .action(listTopics);
}

export function addTopicCommand(program: Command): void {
  const parent = program
    .command("topic")
    .description("Pause, resume or limit the deliveries of a topic.")
    .addHelpText("after", examples("tocsin topic pause mail", "tocsin topic limit mail --rate 20/s"));
  const commandOnTopic = (name: string, ...exampleFlags: string[]) =>
    clientCommand(parent, name)
      .argument("<topic>", "the topic's name, from \"tocsin topics\"; a target's is target:NAME")
      .addHelpText("after", examples(...exampleFlags.map((flags) => `tocsin topic ${name} mail ${flags}`.trim())));

  commandOnTopic("pause", "")
    .summary("stop delivering a topic's fires")
    .description("Stop delivering a topic's fires. They are still made, and wait. Those that are held may finish.")
    .action(async (topic: string, options: ConnectionOptions) => {
      const response = await changeTopic(options, (client, call) => client.fires.pauseTopic({ topic }, call));
      if (options.json) printJson(PauseTopicResponseSchema, response);
      else if (response.topic) printOutcome(response.topic, "paused");
    });

  commandOnTopic("resume", "")
    .summary("deliver a paused topic's fires")
    .description("Deliver a paused topic's fires again, within its limits.")
    .action(async (topic: string, options: ConnectionOptions) => {
      const response = await changeTopic(options, (client, call) => client.fires.resumeTopic({ topic }, call));
      if (options.json) printJson(ResumeTopicResponseSchema, response);
      else if (response.topic) printOutcome(response.topic, "resumed");
    });

  commandOnTopic("limit", "--max-in-flight 10 --rate 100/m", "--rate none")
    .summary("limit a topic's fires in flight and its rate")
    .description("Limit a topic across all its subscribers and replicas. A limit that is not given stays as it is.")
    .addOption(
      typedFlag("--max-in-flight <count>", 'the most fires that its subscribers hold together, or "none"', count),
    )
    .addOption(typedFlag("--rate <count/span>", 'the most deliveries in any such span, as in 100/s, or "none"', rate))
    .action(limitTopic);
}

async function limitTopic(topic: string, options: LimitOptions): Promise<void> {
  const { maxInFlight, rate } = options;
  if (maxInFlight === undefined && !rate) throw invalid("give --max-in-flight, --rate or both");
  const request = { topic, maxInFlight, rate: rate && { count: rate.count, per: toDuration(rate.perMs) } };
  const response = await changeTopic(options, (client, call) => client.fires.limitTopic(request, call));
  if (options.json) printJson(LimitTopicResponseSchema, response);
  else if (response.topic) printOutcome(response.topic, response.topic.paused ? "is still paused" : "is not paused");
}

function changeTopic<Response extends { topic?: Topic | undefined }>(
  options: ConnectionOptions,
  change: (client: TocsinClient, call: Call) => Promise<Response>,
): Promise<Response> {
  return withClient(options, async (client, call) => {
    const response = await change(client, call);
    const { topic } = response;
    if (topic && topic.waiting + topic.delivered + topic.failed === 0)
      await remarkIfTargetMeant(topic.topic, client, call);
    return response;
  });
}

async function listTopics(options: ConnectionOptions & { limit: number }): Promise<void> {
  const { items: topics, nextPageToken } = await withClient(options, (client, call) =>
    readPages(options.limit, async (page) => {
      const response = await client.fires.listTopics(page, call);
      return { items: response.topics, nextPageToken: response.nextPageToken };
    }),
  );
  if (options.json) {
    printJson(ListTopicsResponseSchema, create(ListTopicsResponseSchema, { topics, nextPageToken }));
    return;
  }
  const header = ["TOPIC", "WAITING", "DELIVERED", "FAILED", "SUBSCRIBERS", "OLDEST WAITING", "PAUSED SINCE", "LIMITS"];
  if (topics.length > 0) printTable([header, ...topics.map(rowOf)]);
  else remark("No topic has fires, subscribers, a pause or a limit.");
  if (nextPageToken !== "") remark(MORE_REMARK);
}

function rowOf(topic: Topic): string[] {
  const counts = [topic.waiting, topic.delivered, topic.failed, topic.subscribers].map(String);
  return [topic.topic, ...counts, timeOf(topic.oldestWaitingAt), timeOf(topic.pausedAt), limitsOf(topic) || "-"];
}

/** The counts show a mistyped name, which is no error: any topic may get fires later. */
function printOutcome(topic: Topic, outcome: string): void {
  const { waiting, delivered, subscribers } = topic;
  const counts = `${counted(waiting, "waiting fire")}, ${delivered} in flight, ${counted(subscribers, "subscriber")}`;
  print(`Topic ${quote(topic.topic)} ${outcome}: ${counts}. Limits: ${limitsOf(topic) || "none"}.`);
}

function limitsOf({ maxInFlight, rate }: Topic): string {
  const limits = [
    maxInFlight > 0 && `${maxInFlight} in flight`,
    rate && `${rate.count}/${formatDuration(spanMs(rate.per) ?? 0)}`,
  ];
  return limits.filter(Boolean).join(", ");
}

function timeOf(time: Timestamp | undefined): string {
  return time ? new Date(timestampMs(time)).toISOString() : "-";
}
