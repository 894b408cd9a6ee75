import { Command } from "commander";
import { VERSION } from "../host/version.js";
import { examples } from "./flags.js";
import { SUBCOMMANDS } from "./subcommands.js";
import { printable } from "./terminal.js";

const FOOTER = `
Each flag also has a variable: --max-batch is TOCSIN_MAX_BATCH. The flag wins.
The flags that are particular to "job", and those by which "recover" acts on many fires, have none.
Exit codes: 0 success, 1 failure, 2 bad usage or input, 3 no server answered.`;

/** Loads only the subcommands that `args` mention, so that none pays for the imports of another. */
export async function createProgram(args: readonly string[]): Promise<Command> {
  const program = new Command("tocsin")
    .description("Turns deadlines and recurring jobs into durable events.")
    .version(VERSION, "-V, --version", "print the version")
    .helpOption("-h, --help", "print this help")
    .helpCommand("help [command]", "print the help of a command")
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(text.split("\n").map(printable).join("\n")) })
    .addHelpText(
      "after",
      examples(
        "tocsin serve",
        "tocsin arm bundle.json",
        "tocsin tail",
        'tocsin next "0 9 * * MON-FRI" --timezone Europe/Berlin',
      ),
    )
    .addHelpText("after", FOOTER);
  for (const [name, summary, load] of SUBCOMMANDS) {
    if (args.includes(name)) (await load())(program);
    else program.command(name).description(summary);
  }
  return program;
}
