import type { Command } from "commander";
import { CancelResponseSchema } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { examples } from "../flags.js";
import { printJson } from "../messages.js";
import { counted, print } from "../terminal.js";

export function addCancelCommand(program: Command): void {
  clientCommand(program, "cancel")
    .description("Remove pending deadlines. Fires already made stay, and cancelling nothing is not an error.")
    .argument("<source>", "whose deadlines to remove")
    .argument("[claims...]", "only those of these claims (default: all of the source)")
    .addHelpText("after", examples("tocsin cancel ci:scanner", "tocsin cancel ci:scanner image-scan licence-scan"))
    .action(cancel);
}

async function cancel(source: string, claimIds: string[], options: ConnectionOptions): Promise<void> {
  const response = await withClient(options, (client, call) => client.scheduler.cancel({ source, claimIds }, call));
  if (options.json) printJson(CancelResponseSchema, response);
  else print(`${counted(response.cancelledCount, "deadline")} cancelled`);
}
