import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import { ListDeadlinesResponseSchema } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { printDeadlines } from "../fire-text.js";
import { examples, flag } from "../flags.js";
import { printJson } from "../messages.js";
import { limitFlag, MORE_REMARK, readPages } from "../paging.js";
import { remark } from "../terminal.js";

interface DeadlinesOptions extends ConnectionOptions {
  source?: string;
  limit: number;
}

export function addDeadlinesCommand(program: Command): void {
  clientCommand(program, "deadlines")
    .description("List pending deadlines, soonest first.")
    .addOption(flag("--source <source>", "only those of this source"))
    .addOption(limitFlag())
    .addHelpText("after", examples("tocsin deadlines", "tocsin deadlines --source ci:scanner --limit all --json"))
    .action(listDeadlines);
}

async function listDeadlines(options: DeadlinesOptions): Promise<void> {
  const { items: deadlines, nextPageToken } = await withClient(options, (client, call) =>
    readPages(options.limit, async (page) => {
      const response = await client.scheduler.listDeadlines({ source: options.source, ...page }, call);
      return { items: response.deadlines, nextPageToken: response.nextPageToken };
    }),
  );
  if (options.json) {
    printJson(ListDeadlinesResponseSchema, create(ListDeadlinesResponseSchema, { deadlines, nextPageToken }));
    return;
  }
  if (deadlines.length > 0) printDeadlines(deadlines);
  else remark("No pending deadlines.");
  if (nextPageToken !== "") remark(MORE_REMARK);
}
