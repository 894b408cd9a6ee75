import { create, fromJson } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import { invalid, quote } from "../../core/errors.js";
import { toDuration, toTimestamp } from "../../core/messages.js";
import { parseInstant } from "../../core/schedule/instant.js";
import type { JobMode } from "../../gen/tocsin/v1/fire_pb.js";
import { type CatchUp, type Job, JobSchema, type Overlap } from "../../gen/tocsin/v1/job_pb.js";
import { CommandFailure } from "../failure.js";
import { duration, type FlagParser, instant, typedFlag } from "../flags.js";
import { jsonOf } from "../jobs-file/values.js";
import { readTree } from "../jobs-file/yaml-tree.js";
import { addScheduleFlags, readSchedule } from "../schedule-flags.js";
import { attemptLimit, catchUp, mode, overlap, runLimit, splitRefusal, toScheduleMessage } from "./definition.js";

const GROUP = "Definition:";

interface DefinitionOptions {
  description?: string;
  topic?: string;
  payload?: Value;
  catchUp?: CatchUp;
  overlap?: Overlap;
  jitter?: number;
  startAt?: number;
  endAt?: number;
  maxRuns?: number;
  maxAttempts?: number;
  mode?: JobMode;
  deleteAfterRun?: boolean;
}

const payload: FlagParser<Value> = (text, field) => {
  try {
    JSON.parse(text);
  } catch {
    throw invalid(`${field}: ${quote(text)} is not JSON; write it like '{"to": "ops"}' or '"some text"'`);
  }
  try {
    // Unlike JSON.parse, this notices a repeated key and an integer that would lose digits.
    return fromJson(ValueSchema, jsonOf(readTree(text), field));
  } catch (error) {
    const { message } = error as Error;
    throw invalid(message.startsWith(field) ? message : `${field}: ${message}`);
  }
};

const earliest: FlagParser<number> = (text, field) => parseInstant(text, field, "up");

/** Adds the arguments and flags that `readDefinition` reads. */
export function addDefinitionFlags(command: Command): Command {
  command.usage("[options] <id> [cron]").argument("<id>", "the job's id");
  addScheduleFlags(command.argument("[cron...]", "a cron expression in quotes; the same as --cron"), typedFlag);
  const options = [
    typedFlag("--description <text>", "for people"),
    typedFlag("--topic <topic>", "the topic of its fires (default: jobs)"),
    typedFlag("--payload <json>", "handed to each fire", payload),
    typedFlag("--catch-up <policy>", "after downtime: once (default), all or skip", catchUp),
    typedFlag("--overlap <policy>", "while a fire is unfinished: allow (default), wait or skip", overlap),
    typedFlag("--jitter <duration>", "delay each fire by up to this", duration),
    typedFlag("--start-at <instant>", "no occurrence before this", earliest),
    typedFlag("--end-at <instant>", "no occurrence after this", instant),
    typedFlag("--max-runs <count>", "end the schedule after this many fires", runLimit),
    typedFlag(
      "--max-attempts <count>",
      "deliveries before a fire fails; 1 is at most once (default: 20)",
      attemptLimit,
    ),
    typedFlag("--mode <mode>", "live or test (default: the server's --default-mode)", mode),
    typedFlag("--delete-after-run", "delete the job when its schedule makes its last fire"),
  ];
  for (const option of options) command.addOption(option.helpGroup(GROUP));
  return command;
}

export function hasDefinition(command: Command, cronWords: readonly string[]): boolean {
  const given = command.options.filter((option) => command.getOptionValue(option.attributeName()) !== undefined);
  const isDefining = (group = "") => group === GROUP || group.startsWith("Schedule");
  return cronWords.length > 0 || given.some((option) => isDefining(option.helpGroupHeading));
}

export function readDefinition(command: Command, id: string, cronWords: readonly string[]): Job {
  const options = command.opts<DefinitionOptions>();
  return create(JobSchema, {
    id,
    description: options.description,
    schedule: toScheduleMessage(readSchedule(command, cronWords)),
    topic: options.topic,
    payload: options.payload,
    catchUp: options.catchUp,
    overlap: options.overlap,
    jitter: options.jitter ? toDuration(options.jitter) : undefined,
    startAt: toTimestamp(options.startAt),
    endAt: toTimestamp(options.endAt),
    maxRuns: options.maxRuns,
    maxAttempts: options.maxAttempts,
    mode: options.mode,
    deleteAfterRun: options.deleteAfterRun,
  });
}

/** Shortens a refusal's `job.schedule.every.interval` to `every`, which is then reported as its flag. */
export function throwWithoutPath(error: unknown): never {
  if (!(error instanceof CommandFailure) || !error.message.startsWith("job.")) throw error;
  const { field, problem } = splitRefusal(error.message.slice("job.".length));
  throw new CommandFailure(error.exitCode, field ? `${field}: ${problem}` : problem, { cause: error });
}
