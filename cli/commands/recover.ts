import { fromJson, type JsonValue } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import { invalid, quote } from "../../core/errors.js";
import { nestsDeeperThan, parseExactJson } from "../../core/json-text.js";
import { toDuration } from "../../core/messages.js";
import { formatDuration } from "../../core/schedule/duration.js";
import { RecoverFireResponseSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import { RecoverFiresResponseSchema } from "../../gen/tocsin/v1/incident_pb.js";
import { confirm } from "../confirm.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { addFilterFlags, type FilterOptions, filterOf, notEmpty } from "../fire-filter.js";
import { printFire } from "../fire-text.js";
import { duration, examples, type FlagParser, flag, typedFlag } from "../flags.js";
import { printJson } from "../messages.js";
import { remarkIfTargetMeant } from "../target-hint.js";
import { counted, print, remark } from "../terminal.js";

const MAX_RESULT_DEPTH = 24;

interface RecoverOptions extends ConnectionOptions, FilterOptions {
  result?: Value;
  all?: boolean;
  spread?: number;
  discard?: boolean;
  dryRun?: boolean;
  yes?: boolean;
}

const jsonValue: FlagParser<Value> = (text, field) => {
  // Far deeper than the limit, the request could not even be decoded for the server to refuse it.
  if (nestsDeeperThan(text, MAX_RESULT_DEPTH)) {
    throw invalid(`${field}: is nested deeper than the limit of ${MAX_RESULT_DEPTH}; flatten it`);
  }
  try {
    return fromJson(ValueSchema, parseExactJson(text, field) as JsonValue);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw invalid((error as Error).message);
    throw invalid(`${field}: ${quote(text)} is not JSON; write it like '{"ok": true}' or '"some text"'`);
  }
};

export function addRecoverCommand(program: Command): void {
  addFilterFlags(clientCommand(program, "recover"), typedFlag, notEmpty)
    .description("Offer failed fires again with a fresh set of attempts: one by its id, or all that match the filters.")
    .argument("[id]", 'a fire from "tocsin fires --state failed"')
    .addOption(flag("--result <json>", "with an id: settle the fire as done, with this result", jsonValue))
    .addOption(typedFlag("--all", "every failed fire, in place of a filter"))
    .addOption(typedFlag("--spread <duration>", "offer them evenly over this span, oldest first", duration))
    .addOption(typedFlag("--discard", "give them up instead: they become skipped").conflicts("spread"))
    .addOption(typedFlag("--dry-run", "only count them"))
    .addOption(typedFlag("-y, --yes", "do not ask first"))
    .addHelpText(
      "after",
      examples(
        "tocsin recover FIRE_ID",
        `tocsin recover FIRE_ID --result '{"ticket": 4711}'`,
        "tocsin recover --topic mail --since 2h --spread 10m",
        'tocsin recover --job report --error "status 404" --discard --yes',
      ),
    )
    .action((id: string | undefined, options: RecoverOptions, command: Command) =>
      id === undefined
        ? recoverMany(options, command.getOptionValueSource("timeout") !== "default")
        : recoverOne(id, options),
    );
}

function choosesFires(options: RecoverOptions): boolean {
  return options.all === true || Object.values(filterOf(options)).some((value) => value !== undefined);
}

async function recoverOne(fireId: string, options: RecoverOptions): Promise<void> {
  if (options.discard) {
    throw invalid(
      "--discard: takes filters, not an id; choose the fire with --source and --claim, or settle it with --result",
    );
  }
  if (choosesFires(options) || options.dryRun || options.spread !== undefined) {
    throw invalid("an id takes no filter, --all, --spread or --dry-run; leave out the id, or the flag");
  }
  const response = await withClient(options, (client, call) =>
    client.fires.recoverFire({ fireId, result: options.result }, call),
  );
  if (options.json) printJson(RecoverFireResponseSchema, response);
  else if (response.fire) printFire(response.fire);
}

/** It takes as long as there are fires, so only a timeout that the user has set cuts it off. */
async function recoverMany(options: RecoverOptions, hasTimeout: boolean): Promise<void> {
  if (!choosesFires(options)) throw invalid("give a fire's id, a filter such as --topic, or --all");
  if (options.result) throw invalid("--result: settles one fire; give its id, or use --discard");
  const { all, discard, dryRun, yes, spread: spreadMs } = options;
  const request = { ...filterOf(options), all, discard, spread: spreadMs ? toDuration(spreadMs) : undefined };
  const call = { timeoutMs: hasTimeout ? options.timeout : 0 };
  const pace = spreadMs ? ` over ${formatDuration(spreadMs)}` : "";
  const outcomeOf = (count: number, mood: string) =>
    `${counted(count, "failed fire")} ${mood}${discard ? "discarded" : "offered again"}${pace}`;
  const response = await withClient(options, async (client, hintCall) => {
    const { fires } = client;
    const asks = !dryRun && !yes;
    const first = await fires.recoverFires({ ...request, dryRun: dryRun || asks }, call);
    if (first.count === 0) await remarkIfTargetMeant(options.topic, client, hintCall);
    if (first.count === 0 || !asks) return first;
    remark(outcomeOf(first.count, "would be "));
    await confirm("Go ahead?");
    return fires.recoverFires({ ...request, failedBy: first.failedBy }, call);
  });
  if (options.json) printJson(RecoverFiresResponseSchema, response);
  else if (response.count === 0) print("No failed fire matches");
  else print(outcomeOf(response.count, dryRun ? "would be " : ""));
}
