import type { Command, Option } from "commander";
import { invalid, quote } from "../core/errors.js";
import { toTimestamp } from "../core/messages.js";
import { parseDuration } from "../core/schedule/duration.js";
import { parseInstant } from "../core/schedule/instant.js";
import { type FlagParser, flag } from "./flags.js";

/** The flags by which `fires`, `failures` and `recover` choose fires. */
export interface FilterOptions {
  topic?: string;
  source?: string;
  job?: string;
  since?: number;
  until?: number;
  claim?: string;
  sourceContains?: string;
  error?: string;
  errorGroup?: string;
}

/** A time, or a span that counts back from now. */
const moment: FlagParser<number> = (text, field) =>
  /^\s*\d[\d.]*\s*[a-z]/i.test(text)
    ? Math.max(0, Date.now() - parseDuration(text, field))
    : parseInstant(text, field, "down");

/** To the server an empty filter is none, so a shell variable that is not set would widen the choice. */
export const notEmpty: FlagParser<string> = (text, field) => {
  if (text !== "") return text;
  throw invalid(`${field}: ${quote(text)} would match every fire; give it a value, or leave it out`);
};

export function addFilterFlags(command: Command, declare: typeof flag = flag, text?: FlagParser<string>): Command {
  const options: Option[] = [
    declare("--topic <topic>", "only those of this topic", text),
    declare("--source <source>", "only those of this source", text),
    declare("--job <id>", "only those of this job", text),
    declare("--since <time>", "only those made at this time or later; 2h is two hours ago", moment),
    declare("--until <time>", "only those made at this time or earlier", moment),
    declare("--claim <id>", "only those of this claim", text),
    declare("--source-contains <text>", "only those whose source holds this text, in any case", text),
    declare("--error <text>", "only those whose error holds this text, in any case", text),
    declare("--error-group <group>", 'only those of this group from "tocsin failures"', text),
  ];
  for (const option of options) command.addOption(option);
  return command;
}

/** As the fields of a request. */
export function filterOf({
  topic,
  source,
  job,
  since,
  until,
  claim,
  sourceContains,
  error,
  errorGroup,
}: FilterOptions) {
  if (since !== undefined && until !== undefined && until < since) {
    throw invalid("--until: is before --since; swap them");
  }
  const [startAt, endAt] = [toTimestamp(since), toTimestamp(until)];
  return {
    topic,
    source,
    jobId: job,
    startAt,
    endAt,
    claimId: claim,
    sourceContains,
    errorContains: error,
    errorGroup,
  };
}
