import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import type { FireState } from "../../gen/tocsin/v1/fire_pb.js";
import { GetFireResponseSchema, ListFiresResponseSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { printFire, printFires, STATES } from "../fire-text.js";
import { examples, flag, oneOf } from "../flags.js";
import { printJson } from "../messages.js";
import { limitFlag, MORE_REMARK, readPages } from "../paging.js";
import { remark } from "../terminal.js";

interface FiresOptions extends ConnectionOptions {
  topic?: string;
  source?: string;
  job?: string;
  state?: FireState;
  limit: number;
}

export function addFiresCommand(program: Command): void {
  clientCommand(program, "fires")
    .description("List fires, newest first, or show one in full.")
    .argument("[id]", "show this fire instead of a list")
    .addOption(flag("--topic <topic>", "only those of this topic"))
    .addOption(flag("--source <source>", "only those of this source"))
    .addOption(flag("--job <id>", "only those of this job"))
    .addOption(flag("--state <state>", `only those in this state: ${Object.keys(STATES).join(", ")}`, oneOf(STATES)))
    .addOption(limitFlag())
    .addHelpText("after", examples("tocsin fires", "tocsin fires --state failed --limit all", "tocsin fires FIRE_ID"))
    .action((id: string | undefined, options: FiresOptions) =>
      id === undefined ? listFires(options) : showFire(id, options),
    );
}

async function listFires(options: FiresOptions): Promise<void> {
  const { topic, source, job: jobId, state } = options;
  const { items: fires, nextPageToken } = await withClient(options, (client, call) =>
    readPages(options.limit, async (page) => {
      const response = await client.fires.listFires({ topic, source, jobId, state, ...page }, call);
      return { items: response.fires, nextPageToken: response.nextPageToken };
    }),
  );
  if (options.json) {
    printJson(ListFiresResponseSchema, create(ListFiresResponseSchema, { fires, nextPageToken }));
    return;
  }
  if (fires.length > 0) printFires(fires);
  else remark("No fires.");
  if (nextPageToken !== "") remark(MORE_REMARK);
}

async function showFire(fireId: string, options: ConnectionOptions): Promise<void> {
  const response = await withClient(options, (client, call) => client.fires.getFire({ fireId }, call));
  if (options.json) printJson(GetFireResponseSchema, response);
  else if (response.fire) printFire(response.fire);
}
