import type { Command } from "commander";
import { clientCommand } from "../connection.js";
import { examples, flag } from "../flags.js";
import { addRunnerFlags, type FlowFlags } from "../flow/flags.js";
import { exitSoon } from "../shutdown.js";

export function addFlowCommand(program: Command): void {
  const command = clientCommand(program, "flow")
    .description("Take a sidecar's fires and have Flow evaluate the runs whose claims expired, until stopped.")
    .addOption(flag("--topic <topic>", "the topic of this project's deadlines").default("deadlines"));
  // A subscriber waits for its server without limit, and prints no response.
  for (const option of command.options) if (["timeout", "json"].includes(option.name())) option.hideHelp();
  addRunnerFlags(command, "the working directory")
    .addHelpText("after", examples("tocsin flow", "tocsin flow --topic shop --cwd /srv/shop --flow-mode cli"))
    .action(async (flags: FlowFlags) => (await import("../flow/run-flow.js")).runFlow(flags).finally(exitSoon));
}
