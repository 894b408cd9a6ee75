import type { Command } from "commander";
import { GetStatusResponseSchema } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { examples } from "../flags.js";
import { formatTimestamp, printJson } from "../messages.js";
import { printTable } from "../terminal.js";

export function addStatusCommand(program: Command): void {
  clientCommand(program, "status")
    .description("Show the server's version, time and counts.")
    .addHelpText("after", examples("tocsin status", "tocsin status --address unix:/run/tocsin.sock --json"))
    .action(showStatus);
}

async function showStatus(options: ConnectionOptions): Promise<void> {
  const status = await withClient(options, (client, call) => client.scheduler.getStatus({}, call));
  if (options.json) return printJson(GetStatusResponseSchema, status);
  const atLeast = status.countsIncomplete ? "at least " : "";
  printTable([
    ["address", options.address],
    ["version", status.version],
    ["zone data", status.zoneDataVersion],
    ["time", `${formatTimestamp(status.now)}${status.manualClock ? " (manual clock)" : ""}`],
    ["pending deadlines", atLeast + status.pendingDeadlines],
    ["jobs", atLeast + status.jobs],
    ["unfinished fires", String(status.unfinishedFires)],
    ["failed fires", String(status.failedFires)],
    ["subscribers", String(status.subscribers)],
    ["unreadable records", String(status.unreadableRecords)],
  ]);
}
