import { fromJson, type JsonValue } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import { invalid, quote } from "../../core/errors.js";
import { nestsDeeperThan, parseExactJson } from "../../core/json-text.js";
import { RecoverFireResponseSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { printFire } from "../fire-text.js";
import { examples, type FlagParser, flag } from "../flags.js";
import { printJson } from "../messages.js";

const MAX_RESULT_DEPTH = 24;

interface RecoverOptions extends ConnectionOptions {
  result?: Value;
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
  clientCommand(program, "recover")
    .description("Offer a failed fire again with a fresh set of attempts or, with --result, settle it as done.")
    .argument("<id>", 'a fire from "tocsin fires --state failed"')
    .addOption(flag("--result <json>", "settle the fire with this result", jsonValue))
    .addHelpText("after", examples("tocsin recover FIRE_ID", `tocsin recover FIRE_ID --result '{"ticket": 4711}'`))
    .action(recover);
}

async function recover(fireId: string, options: RecoverOptions): Promise<void> {
  const response = await withClient(options, (client, call) =>
    client.fires.recoverFire({ fireId, result: options.result }, call),
  );
  if (options.json) printJson(RecoverFireResponseSchema, response);
  else if (response.fire) printFire(response.fire);
}
