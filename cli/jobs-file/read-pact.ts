// Turns what is written under `pact:` into a Pact target's options. This file knows only how each field is written;
// `settingsOf` judges the values, and names the field at fault by a path such as `signers[0].keyFile`. So the line of
// every path is noted on the way. An amount is taken from its text, and never passes through a double.

import { resolve } from "node:path";
import { pathText } from "../../core/json-text.js";
import type { PactTargetOptions } from "../../targets/pact/options.js";
import { membersOf } from "./fields.js";
import { readValue, reveal } from "./secrets.js";
import { isNull, textOf } from "./values.js";
import { Mistake, type Tree } from "./yaml-tree.js";

/** Takes the place of a node's URL that is a secret, where only the form is checked. */
const UNREAD_NODE = "https://unread.invalid";
const TYPE_TAGS = ["int", "decimal", "time"];
const NO_KEY_HERE = 'a key is not kept in this file, so make one with "tocsin pact keygen" and name it as keyFile';
const REMEDIES = new Map([
  ...["key", "secret", "secretkey", "privatekey", "seed"].map((key) => [key, NO_KEY_HERE] as const),
  ["publickey", "that is for a program with a key resolver, so give keyFile here"],
  ["concurrency", "put it beside pact"],
]);

export interface WrittenPactTarget {
  readonly name: string;
  readonly kind: "pact";
  readonly concurrency: number;
  readonly secretVariables: readonly string[];
  /** Every error is a `Mistake`. */
  optionsOf(folder: string, secrets: "read" | "unread"): PactTargetOptions;
  /** Finds the line for a refusal that starts with an option's path. */
  locate(error: unknown): Mistake;
}

interface Reading {
  readonly folder: string;
  readonly secrets: "read" | "unread";
  readonly lines: Map<string, number>;
  readonly secretVariables: string[];
}

/** A value that it cannot convert is passed on as text, for `settingsOf` to refuse. */
type Reader = (tree: Tree, path: string, reading: Reading) => unknown;

const text: Reader = textOf;

const whole: Reader = (tree, path) => {
  const written = textOf(tree, path);
  return /^\d{1,15}$/.test(written) ? Number(written) : written;
};

const flag: Reader = (tree, path) => {
  const written = textOf(tree, path);
  return /^(true|yes|on)$/i.test(written) || (/^(false|no|off)$/i.test(written) ? false : written);
};

const file: Reader = (tree, path, { folder }) => resolve(folder, textOf(tree, path));

const node: Reader = (tree, path, { folder, secrets, secretVariables }) => {
  const url = readValue(tree, path);
  if (url.from === "env") secretVariables.push(url.text);
  return url.from === "text" || secrets === "read" ? reveal(url, folder) : UNREAD_NODE;
};

/** Transaction data, or a capability's argument. */
const pactValue: Reader = (tree, path, reading) => {
  if (tree.kind === "list") return list(pactValue)(tree, path, reading);
  if (tree.kind === "map") {
    const isTyped = [...tree.members].every(([key, { kind }]) => TYPE_TAGS.includes(key) && kind === "scalar");
    return byName(isTyped ? text : pactValue)(tree, path, reading);
  }
  if (typeof tree.value !== "number" && typeof tree.value !== "bigint") return tree.value;
  const remedy = "write it like {int: 5} or {decimal: 5.0}, or put it in quotes if it is text";
  throw new Mistake(tree.line, `${path}: is a bare number, which is ambiguous; ${remedy}`);
};

const NODE_FIELDS = {
  node,
  network: text,
  chain: text,
  sender: text,
  gasStation: text,
  code: text,
  signers: list(fields({ keyFile: file, capabilities: list(fields({ name: text, args: list(pactValue) })) })),
};

const PARAM_FIELDS = {
  type: text,
  description: text,
  oneOf: list(text),
  min: text,
  max: text,
  maxPerDay: text,
  maxLength: whole,
  maxDecimals: whole,
  default: text,
  any: flag,
};

const target = fields({
  ...NODE_FIELDS,
  runtime: text,
  resolver: text,
  data: byName(pactValue),
  params: byName(fields(PARAM_FIELDS)),
  gasLimit: whole,
  gasMargin: whole,
  gasCeiling: whole,
  maxStepGas: whole,
  gasPrice: text,
  maxFee: text,
  maxPerDay: whole,
  confirmations: whole,
  ttl: text,
  maxLateness: text,
  pollInterval: text,
  test: fields(NODE_FIELDS),
  explorerUrl: text,
  publicRequestKeys: flag,
} satisfies Record<keyof PactTargetOptions, Reader>);

export function readPactOptions(tree: Tree): Pick<WrittenPactTarget, "secretVariables" | "optionsOf" | "locate"> {
  const first: Reading = { folder: ".", secrets: "unread", lines: new Map(), secretVariables: [] };
  target(tree, "", first);
  return {
    secretVariables: first.secretVariables,
    optionsOf: (folder, secrets) =>
      target(tree, "", { ...first, folder, secrets, secretVariables: [] }) as PactTargetOptions,
    locate(error) {
      if (error instanceof Mistake) return error;
      const { message, rawMessage = message } = error as Error & { rawMessage?: string };
      // A path is noted after those that it starts with. A field that is missing falls to the map that lacks it.
      const [, line = tree.line] =
        [...first.lines].findLast(
          ([path]) => rawMessage.startsWith(path) && /[:.[]/.test(rawMessage.charAt(path.length)),
        ) ?? [];
      return new Mistake(line, rawMessage);
    },
  };
}

function fields(readers: Readonly<Record<string, Reader>>): Reader {
  return (tree, path, reading) => {
    const given: Record<string, unknown> = {};
    for (const [key, member] of Object.entries(membersOf(mapOf(tree, path), Object.keys(readers), REMEDIES))) {
      if (!member) continue;
      const field = path ? `${path}.${key}` : key;
      if (!isNull(member)) given[key] = read(readers[key] as Reader, member, field, reading);
      // A limit whose value was left out by mistake must not be taken for no limit.
      else if (textOf(member, field) === "")
        throw new Mistake(member.line, `${field}: is empty; give it a value, or null`);
    }
    return given;
  };
}

/** A map whose keys the operator chooses. */
function byName(reader: Reader): Reader {
  return (tree, path, reading) =>
    Object.fromEntries(
      [...mapOf(tree, path).members].map(([key, member]) => [
        key,
        read(reader, member, pathText(path, [key]), reading),
      ]),
    );
}

function list(reader: Reader): Reader {
  return (tree, path, reading) => {
    if (tree.kind !== "list") throw new Mistake(tree.line, `${path}: is not a list; write it like [first, second]`);
    return tree.items.map((item, index) => read(reader, item, `${path}[${index}]`, reading));
  };
}

function read(reader: Reader, tree: Tree, path: string, reading: Reading): unknown {
  reading.lines.set(path, tree.line);
  return reader(tree, path, reading);
}

function mapOf(tree: Tree, path: string): Tree & { kind: "map" } {
  if (tree.kind === "map") return tree;
  throw new Mistake(tree.line, `${path || "pact"}: is not a map; give names with their values`);
}
