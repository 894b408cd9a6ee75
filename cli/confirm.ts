import { createInterface } from "node:readline";
import { CommandFailure, ExitCode } from "./failure.js";
import { remark } from "./terminal.js";

/** Throws unless the answer is yes. The end of the input, as in a script that forgot --yes, is a no. */
export async function confirm(question: string): Promise<void> {
  process.stderr.write(`${question} [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const { value: answer } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (answer === undefined || !process.stdin.isTTY) remark("");
  if (/^y(es)?$/i.test(answer?.trim() ?? "")) return;
  const remedy = answer === undefined ? "; add --yes to go ahead without being asked" : "";
  throw new CommandFailure(ExitCode.failure, `nothing was changed${remedy}`);
}
