import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { causeOf } from "../failure.js";
import { textOf } from "./values.js";
import { Mistake, type Tree } from "./yaml-tree.js";

/** Text that is written in place, or is a secret that a file or a variable holds. */
export interface Value {
  readonly from: "text" | "file" | "env";
  readonly text: string;
  readonly field: string;
  readonly line: number;
}

export function readValue(tree: Tree, field: string): Value {
  const { line } = tree;
  if (tree.kind === "scalar") return { from: "text", text: tree.text, field, line };
  const [[from, name] = [], second] = tree.kind === "map" ? tree.members : [];
  if ((from === "file" || from === "env") && name && !second) return { from, text: textOf(name, field), field, line };
  throw new Mistake(line, `${field}: is not valid; give text, {file: PATH} or {env: VARIABLE}`);
}

/** An error quotes neither path nor name, since a secret given in place of one is a common slip. */
export function reveal({ from, text, field, line }: Value, folder: string): string {
  if (from === "text") return text;
  let secret: string | undefined;
  try {
    secret = (from === "env" ? process.env[text] : readFileSync(resolve(folder, text), "utf8"))?.trim();
  } catch (error) {
    throw new Mistake(line, `${field}: its file cannot be read (${causeOf(error)}); name a readable file`);
  }
  if (secret) return secret;
  throw new Mistake(
    line,
    `${field}: its ${from === "env" ? "variable is unset or" : "file is"} empty; give it a value`,
  );
}
