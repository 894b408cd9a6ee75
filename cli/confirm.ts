import { createInterface } from "node:readline";
import { CommandFailure, ExitCode } from "./failure.js";
import { printable } from "./terminal.js";

/** Asks on the terminal, and throws unless the answer is yes. A command that asks has `--yes` for scripts. */
export async function confirm(question: string): Promise<void> {
  if (!process.stdin.isTTY) {
    throw new CommandFailure(
      ExitCode.badInput,
      "there is no terminal to ask on, so nothing was done; add --yes to go ahead",
    );
  }
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    terminal.once("close", () => resolve(""));
    terminal.question(`${printable(question)} [y/N] `, resolve);
  });
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim()))
    throw new CommandFailure(ExitCode.failure, "not confirmed, so nothing was done");
}
