import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import { TickResponseSchema } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { printFires } from "../fire-text.js";
import { examples, flag, instant, integer } from "../flags.js";
import { formatTimestamp, printJson } from "../messages.js";
import { print } from "../terminal.js";

interface TickOptions extends ConnectionOptions {
  now?: number;
  maxBatch?: number;
}

export function addTickCommand(program: Command): void {
  clientCommand(program, "tick")
    .description("Turn what is due into fires. Only a server started with --manual-clock needs this.")
    .addOption(flag("--now <instant>", "move the manual clock forward to this instant first", instant))
    .addOption(flag("--max-batch <count>", "the most fires to make (default: 100)", integer(1, 10_000)))
    .addHelpText("after", examples("tocsin tick --now 2030-01-01T09:00:00Z", "tocsin tick --max-batch 1000 --json"))
    .action(tick);
}

async function tick(options: TickOptions): Promise<void> {
  const now = options.now === undefined ? undefined : timestampFromMs(options.now);
  const response = await withClient(options, (client, call) =>
    client.scheduler.tick({ now, maxBatch: options.maxBatch }, call),
  );
  if (options.json) return printJson(TickResponseSchema, response);
  const fires = [...response.fired, ...response.skipped];
  if (fires.length > 0) {
    printFires(fires);
    print("");
  }
  const counts = `${response.firedCount} fired, ${response.skippedCount} skipped`;
  print(`${counts} at ${formatTimestamp(response.now)}${response.more ? "; more is due, so tick again" : ""}`);
}
