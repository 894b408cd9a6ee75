import type { Command } from "commander";
import { GroupFailuresResponseSchema } from "../../gen/tocsin/v1/incident_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { addFilterFlags, type FilterOptions, filterOf } from "../fire-filter.js";
import { examples } from "../flags.js";
import { formatTimestamp, printJson } from "../messages.js";
import { remarkIfTargetMeant } from "../target-hint.js";
import { counted, printTable, remark } from "../terminal.js";

export function addFailuresCommand(program: Command): void {
  addFilterFlags(clientCommand(program, "failures"))
    .description("Group failed fires by their error, the largest group first.")
    .addHelpText("after", examples("tocsin failures", "tocsin failures --topic mail --since 2h"))
    .action(showFailures);
}

async function showFailures(options: ConnectionOptions & FilterOptions): Promise<void> {
  const response = await withClient(options, async (client, call) => {
    const found = await client.fires.groupFailures(filterOf(options), call);
    if (found.count === 0) await remarkIfTargetMeant(options.topic, client, call);
    return found;
  });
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
  // What a URL answered or a command printed is in a fire's result, not in its error.
  if (groups[0]) remark(`See the first group's newest fire in full with: tocsin fires ${groups[0].fireId}`);
}
