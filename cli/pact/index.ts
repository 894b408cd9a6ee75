import type { Command } from "commander";
import { examples } from "../flags.js";
import { addKeygenCommand, addSignersCommand } from "./keys.js";
import { addReorderCommand, addStatusCommand } from "./transactions.js";

export function addPactCommand(program: Command): void {
  const pact = program
    .command("pact")
    .description("Make keys for Pact targets, see who signs, and look after their transactions.")
    .addHelpText(
      "after",
      examples(
        "tocsin pact keygen payroll.key",
        "tocsin pact signers jobs.yaml",
        "tocsin pact status FIRE_ID --journal /var/lib/tocsin-journal",
      ),
    );
  for (const add of [addKeygenCommand, addSignersCommand, addStatusCommand, addReorderCommand]) add(pact);
}
