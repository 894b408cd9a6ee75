import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import type { FireState } from "../../gen/tocsin/v1/fire_pb.js";
import { GetFireResponseSchema, ListFiresResponseSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { addFilterFlags, type FilterOptions, filterOf } from "../fire-filter.js";
import { printFire, printFires, STATES } from "../fire-text.js";
import { examples, flag, oneOf } from "../flags.js";
import { printJson } from "../messages.js";
import { limitFlag, MORE_REMARK, readPages } from "../paging.js";
import { remark } from "../terminal.js";

interface FiresOptions extends ConnectionOptions, FilterOptions {
  state?: FireState;
  limit: number;
}

export function addFiresCommand(program: Command): void {
  addFilterFlags(clientCommand(program, "fires"))
    .description("List fires, newest first, or show one in full.")
    .argument("[id]", "show this fire instead of a list")
    .addOption(flag("--state <state>", `only those in this state: ${Object.keys(STATES).join(", ")}`, oneOf(STATES)))
    .addOption(limitFlag())
    .addHelpText(
      "after",
      examples(
        "tocsin fires",
        "tocsin fires --state failed --limit all",
        "tocsin fires --since 2h --error timeout",
        "tocsin fires FIRE_ID",
      ),
    )
    .action((id: string | undefined, options: FiresOptions) =>
      id === undefined ? listFires(options) : showFire(id, options),
    );
}

async function listFires(options: FiresOptions): Promise<void> {
  const filter = { ...filterOf(options), state: options.state };
  const { items: fires, nextPageToken } = await withClient(options, (client, call) =>
    readPages(options.limit, async (page) => {
      const response = await client.fires.listFires({ ...filter, ...page }, call);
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
