import type { Command } from "commander";
import { GroupFailuresResponseSchema } from "../../gen/tocsin/v1/incident_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { addFilterFlags, type FilterOptions, filterOf } from "../fire-filter.js";
import { examples } from "../flags.js";
import { formatTimestamp, printJson } from "../messages.js";
import { counted, printTable, remark } from "../terminal.js";

export function addFailuresCommand(program: Command): void {
  addFilterFlags(clientCommand(program, "failures"))
    .description("Group failed fires by their error, the largest group first.")
    .addHelpText("after", examples("tocsin failures", "tocsin failures --topic mail --since 2h"))
    .action(showFailures);
}

async function showFailures(options: ConnectionOptions & FilterOptions): Promise<void> {
  const response = await withClient(options, (client, call) => client.fires.groupFailures(filterOf(options), call));
  if (options.json) {
    printJson(GroupFailuresResponseSchema, response);
    return;
  }
  const { groups, count, incomplete } = response;
  const rows = groups.map((group) => [
    group.errorGroup,
    String(group.count),
    formatTimestamp(group.firstFailedAt),
    formatTimestamp(group.lastFailedAt),
    group.topics.join(", "),
    group.error.replace(/\s+/g, " "),
  ]);
  if (rows.length > 0) printTable([["GROUP", "FIRES", "FIRST", "LAST", "TOPICS", "ERROR"], ...rows]);
  else if (!incomplete) remark("No failed fires.");
  const unlisted = count - groups.reduce((sum, group) => sum + group.count, 0);
  if (unlisted > 0) remark(`Smaller groups hold another ${counted(unlisted, "fire")}.`);
  if (incomplete) remark("Older failed fires were not looked at; narrow the search with --topic, --job or --until.");
}
