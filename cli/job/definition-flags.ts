import type { Command, Option } from "commander";
import { JOB_FIELDS, type JobField, readFields } from "../../core/job/fields.js";
import { toJobMessage } from "../../core/job/message.js";
import { checkId } from "../../core/limits.js";
import { targetTopic } from "../../core/targets.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import { CommandFailure } from "../failure.js";
import { type FlagParser, typedFlag } from "../flags.js";
import { addScheduleFlags, readSchedule } from "../schedule-flags.js";
import { parserOf, splitRefusal } from "./definition.js";

const GROUP = "Definition:";

export const nonEmptyId: FlagParser<string> = (text, field) => {
  checkId(field, text);
  return text;
};

/** Adds the arguments and flags that `readDefinition` reads. */
export function addDefinitionFlags(command: Command): Command {
  command.usage("[options] <id> [cron]").argument("<id>", "the job's id");
  addScheduleFlags(command.argument("[cron...]", "a cron expression in quotes; the same as --cron"), typedFlag);
  const options = [
    typedFlag("--description <text>", "for people"),
    typedFlag("--target <name>", "the target that runs it; the same as --topic target:NAME", nonEmptyId).conflicts(
      "topic",
    ),
    ...JOB_FIELDS.map(flagOf),
  ];
  for (const option of options) command.addOption(option.helpGroup(GROUP));
  return command;
}

function optionName(field: JobField): string {
  return field.flag.name ?? field.name;
}

/** `catchUp` is `--catch-up`, whose value Commander keeps under `catchUp` again. */
function flagOf(field: JobField): Option {
  const name = `--${optionName(field).replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
  const { argument = "value", help } = field.flag;
  return field.kind === "switch" ? typedFlag(name, help) : typedFlag(`${name} <${argument}>`, help, parserOf(field));
}

export function hasDefinition(command: Command, cronWords: readonly string[]): boolean {
  const given = command.options.filter((option) => command.getOptionValue(option.attributeName()) !== undefined);
  const isDefining = (group = "") => group === GROUP || /^(Schedule|Calendar)/.test(group);
  return cronWords.length > 0 || given.some((option) => isDefining(option.helpGroupHeading));
}

export async function readDefinition(command: Command, id: string, cronWords: readonly string[]): Promise<Job> {
  const target: string | undefined = command.getOptionValue("target");
  const values = readFields((field) =>
    field.name === "topic" && target ? targetTopic(target) : command.getOptionValue(optionName(field)),
  );
  const schedule = await readSchedule(command, cronWords);
  return toJobMessage(id, command.getOptionValue("description"), schedule.json, values);
}

/** Shortens a refusal's `job.schedule.every.interval` to `every`, which is then reported as its flag. */
export function throwWithoutPath(error: unknown): never {
  if (!(error instanceof CommandFailure) || !error.message.startsWith("job.")) throw error;
  const { field, problem } = splitRefusal(error.message.slice("job.".length));
  const option = JOB_FIELDS.find(({ name }) => name === field)?.flag.name ?? field;
  throw new CommandFailure(error.exitCode, option ? `${option}: ${problem}` : problem, { cause: error });
}
