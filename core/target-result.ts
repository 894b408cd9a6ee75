// Reads the result of a target's fire for people, in the same words for the command and the console.

import { type JsonObject, toJson } from "@bufbuild/protobuf";
import { StructSchema } from "@bufbuild/protobuf/wkt";
import type { Fire } from "../gen/tocsin/v1/fire_pb.js";
import { isTargetTopic } from "./targets.js";

export interface TargetResult {
  /** `exit code 3` or `HTTP 503`. Empty for a command that did not exit by itself. */
  readonly status: string;
  readonly textName: "output" | "body";
  readonly text: string;
  /** Whatever else the result holds. */
  readonly rest: JsonObject | undefined;
}

/** Nothing for a result of another shape, such as a dry run's or one given by hand, which is shown as JSON. */
export function targetResultOf({ topic, result }: Fire): TargetResult | undefined {
  if (!isTargetTopic(topic) || result?.kind.case !== "structValue") return undefined;
  const fields = toJson(StructSchema, result.kind.value);
  if ("exitCode" in fields || "output" in fields) {
    const { exitCode = null, output = "", ...rest } = fields;
    if (typeof output !== "string" || (exitCode !== null && typeof exitCode !== "number")) return undefined;
    const status = exitCode === null ? "" : `exit code ${exitCode}`;
    return { status, textName: "output", text: output, rest: unlessEmpty(rest) };
  }
  const { status, body = "", ...rest } = fields;
  if (typeof status !== "number" || typeof body !== "string") return undefined;
  return { status: `HTTP ${status}`, textName: "body", text: body, rest: unlessEmpty(rest) };
}

function unlessEmpty(fields: JsonObject): JsonObject | undefined {
  return Object.keys(fields).length > 0 ? fields : undefined;
}

/** One line for a row of a list: the last line of a command's output, which says how it ended, or a body's start. */
export function excerptOf({ textName, text }: TargetResult): string {
  const trimmed = text.trim();
  // A progress bar redraws its line after a carriage return.
  const lastBreak = Math.max(trimmed.lastIndexOf("\n"), trimmed.lastIndexOf("\r"));
  return (textName === "output" ? trimmed.slice(lastBreak + 1).trimStart() : trimmed).replace(/\s+/g, " ");
}
