import { once } from "node:events";
import type { Command } from "commander";
import { type Fire, FireSchema } from "../../gen/tocsin/v1/fire_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { noteOf, stateOf, subjectOf } from "../fire-text.js";
import { examples, flag, repeated } from "../flags.js";
import { formatTimestamp, printJson } from "../messages.js";
import { print, remark } from "../terminal.js";

const STATE_WIDTH = "delivered".length;

interface TailOptions extends ConnectionOptions {
  topic?: string[];
}

export function addTailCommand(program: Command): void {
  clientCommand(program, "tail")
    .description(
      "Print each change to a fire as it happens, until interrupted. It consumes nothing, " +
        "and reconnects if the server goes away.",
    )
    .addOption(flag("--topic <topic>", "only this topic; repeatable (default: all)", repeated))
    .addHelpText("after", examples("tocsin tail", "tocsin tail --topic deadlines --json | jq .deadline.claimId"))
    .action(tail);
}

async function tail(options: TailOptions): Promise<void> {
  const { followFires } = await import("../follow-fires.js");
  await withClient(options, async (client, call) => {
    const changes = followFires(client, call, {
      topics: options.topic ?? [],
      onLive: () => remark(`Watching ${options.address}.`),
      onLost: () => remark(`Lost ${options.address}; reconnecting.`),
      onTokenRefused: (reason: string) => remark(`Refused: ${reason}.`),
    });
    for await (const fire of changes) {
      if (options.json) printJson(FireSchema, fire);
      else print(lineOf(fire));
      if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
    }
  });
}

function lineOf(fire: Fire): string {
  const state = stateOf(fire).padEnd(STATE_WIDTH);
  const cells = [fire.id, formatTimestamp(fire.scheduledAt), state, `attempt ${fire.attempt}`, fire.topic];
  return [...cells, subjectOf(fire), noteOf(fire)].join("  ").trimEnd();
}
