import type { Command } from "commander";
import { ExplainJobResponseSchema } from "../../gen/tocsin/v1/job_history_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { examples } from "../flags.js";
import { printJson } from "../messages.js";
import { print } from "../terminal.js";

export function addWhyCommand(parent: Command): void {
  clientCommand(parent, "why")
    .summary("say why a job has not run, and when it will")
    .description("Say what keeps a job from running, the most pressing first, and when it will run.")
    .argument("<id>", "the job's id")
    .addHelpText("after", examples("tocsin job why report"))
    .action(async (id: string, options: ConnectionOptions) => {
      const response = await withClient(options, (client, call) => client.jobs.explainJob({ id }, call));
      if (options.json) return printJson(ExplainJobResponseSchema, response);
      for (const { message } of response.obstacles) print(`- ${message}`);
      if (response.obstacles.length === 0) print("Nothing stands in its way.");
      print(response.outlook);
    });
}
