import type { Command } from "commander";
import { CancelResponseSchema } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { examples, flag } from "../flags.js";
import { printJson } from "../messages.js";
import { counted, print } from "../terminal.js";

interface CancelOptions extends ConnectionOptions {
  withdraw?: boolean;
}

export function addCancelCommand(program: Command): void {
  clientCommand(program, "cancel")
    .description(
      "Remove pending deadlines. Fires already made stay, unless withdrawn. Cancelling nothing is not an error.",
    )
    .argument("<source>", "whose deadlines to remove")
    .argument("[claims...]", "only those of these claims (default: all of the source)")
    .addOption(flag("--withdraw", "also skip the claims' fires that no subscriber has been given yet"))
    .addHelpText(
      "after",
      examples(
        "tocsin cancel ci:scanner",
        "tocsin cancel ci:scanner image-scan licence-scan",
        "tocsin cancel trials user-42 --withdraw",
      ),
    )
    .action(cancel);
}

async function cancel(source: string, claimIds: string[], options: CancelOptions): Promise<void> {
  const { withdraw } = options;
  const response = await withClient(options, (client, call) =>
    client.scheduler.cancel({ source, claimIds, withdraw }, call),
  );
  const withdrawn = withdraw ? `, ${counted(response.withdrawnCount, "fire")} withdrawn` : "";
  if (options.json) printJson(CancelResponseSchema, response);
  else print(`${counted(response.cancelledCount, "deadline")} cancelled${withdrawn}`);
}
