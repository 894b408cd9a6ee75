import { Option } from "commander";
import { invalid, quote } from "../core/errors.js";
import { parseDuration } from "../core/schedule/duration.js";
import { parseInstant } from "../core/schedule/instant.js";

const ON = /^(1|true|yes|on)$/i;
const OFF = /^(0|false|no|off)$/i;

/** `field` is the flag or the variable that the text came from, for use in an error. */
export type FlagParser<T> = (text: string, field: string, previous: T | undefined) => T;

/**
 * Declares a flag together with its variable: `--max-batch` is also `TOCSIN_MAX_BATCH`.
 * An empty variable is unset, and a switch is off when its variable is `0` or `false`.
 */
export function flag<T>(syntax: string, description: string, parse?: FlagParser<T>): Option {
  const option = new Option(syntax, description);
  const variable = `TOCSIN_${option.name().replaceAll("-", "_").toUpperCase()}`;
  const value = process.env[variable] ?? "";
  const isSwitch = !option.required && !option.optional;
  // Commander takes any variable that exists as given, whatever it holds.
  if (value !== "" && !(isSwitch && OFF.test(value))) option.env(variable);
  if (isSwitch && option.envVar && !ON.test(value)) {
    option.argParser(() => {
      throw invalid(`${variable}: ${quote(value)} is not valid; use true or false`);
    });
  }
  if (parse) {
    option.argParser((text: string, previous: T | undefined) =>
      parse(text, value !== "" && text === value ? variable : `--${option.name()}`, previous),
    );
  }
  return option;
}

/** A flag with no variable, for what defines or deletes something: a value left in the environment must not. */
export function typedFlag<T>(syntax: string, description: string, parse?: FlagParser<T>): Option {
  const option = new Option(syntax, description);
  if (parse) option.argParser((text: string, previous: T | undefined) => parse(text, `--${option.name()}`, previous));
  return option;
}

/** For a flag that may be given several times. Its variable holds one value. */
export const repeated: FlagParser<string[]> = (text, _field, previous = []) => [...previous, text];

/** `90s`, `5m`, `1h30m`, in milliseconds. */
export const duration: FlagParser<number> = (text, field) => parseDuration(text, field);

/** RFC 3339, in milliseconds since 1970. It rounds down, as suits a "now" or an "after". */
export const instant: FlagParser<number> = (text, field) => parseInstant(text, field, "down");

export function integer(min: number, max: number): FlagParser<number> {
  return (text, field) => {
    const value = /^\d+$/.test(text.trim()) ? Number(text) : Number.NaN;
    if (value >= min && value <= max) return value;
    throw invalid(`${field}: ${quote(text)} is not valid; use a whole number from ${min} to ${max}`);
  };
}

/** One of the names, in any letter case. */
export function oneOf<T>(valuesByName: Readonly<Record<string, T>>): FlagParser<T> {
  return (text, field) => {
    const entry = Object.entries(valuesByName).find(([name]) => name === text.trim().toLowerCase());
    if (entry) return entry[1];
    throw invalid(`${field}: ${quote(text)} is not valid; use one of ${Object.keys(valuesByName).join(", ")}`);
  };
}

/** It has no variable, which would stay set and accept the next loss too. */
export function acceptDataLossFlag(): Option {
  return typedFlag(
    "--accept-data-loss",
    "if the store's files are damaged, keep a copy and go on with what can be read",
  );
}

export function jsonFlag(): Option {
  return flag("--json", "print protobuf JSON");
}

/** The text for `addHelpText("after", …)`. */
export function examples(...commandLines: string[]): string {
  return `\nExamples:\n${commandLines.map((line) => `  ${line}`).join("\n")}`;
}
