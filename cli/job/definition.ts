// What the flags of a job and the fields of a jobs file have in common.

import { invalid, quote } from "../../core/errors.js";
import type { FieldValue, JobField } from "../../core/job/fields.js";
import { parseInstant } from "../../core/schedule/instant.js";
import { duration, type FlagParser, integer, oneOf } from "../flags.js";
import { jsonOf } from "../jobs-file/values.js";
import { readTree } from "../jobs-file/yaml-tree.js";
import { DETAILS } from "../schedule-flags.js";

/** Reads a job's field from text. */
export function parserOf(field: JobField): FlagParser<FieldValue> {
  return (text, name) => {
    switch (field.kind) {
      case "name":
        return text;
      case "json":
        return readJson(text, name);
      case "switch":
        return boolean(text, name, undefined);
      case "count":
        return integer(field.min, field.max)(text, name, undefined);
      case "span":
        return duration(text, name, undefined);
      case "instant":
        return parseInstant(text, name, field.rounding);
      case "choice":
        return oneOf(Object.fromEntries(Object.keys(field.choices).map((choice) => [choice, choice])))(
          text,
          name,
          undefined,
        );
    }
  };
}

const boolean = oneOf({ true: true, false: false, yes: true, no: false, on: true, off: false });

function readJson(text: string, name: string): string {
  try {
    JSON.parse(text);
  } catch {
    throw invalid(`${name}: ${quote(text)} is not JSON; write it like '{"to": "ops"}' or '"some text"'`);
  }
  try {
    // Unlike JSON.parse, this notices a repeated key and an integer that would lose digits.
    return JSON.stringify(jsonOf(readTree(text), name));
  } catch (error) {
    const { message } = error as Error;
    throw invalid(message.startsWith(name) ? message : `${name}: ${message}`);
  }
}

/** Finds the field that the user wrote in a message that starts with a path, such as `schedule.weekly.times[0]: `. */
export function splitRefusal(message: string): { field: string | undefined; problem: string } {
  const [path, head, detail = ""] = /^(?:schedule\.)?(\w+)(?:\.(\w+))?\S*: /.exec(message) ?? [""];
  if (head === "calendar" && detail === "roll") return { field: "roll", problem: message.slice(path.length) };
  const field = DETAILS.find(({ key, kinds }) => detail.startsWith(key) && kinds.some((kind) => kind === head));
  return { field: field?.key ?? head, problem: message.slice(path.length) };
}
