// A target is read in two steps. Its form is checked with the rest of the file. Its secrets are read and its handler is
// made only by the process that runs it, so that `job apply` works on a machine that has none of them.

import { resolve } from "node:path";
import type { FireHandler } from "../../client/index.js";
import { checkId, MAX_BATCH, MAX_DELAY_MS } from "../../core/limits.js";
import type { Logger } from "../../core/logger.js";
import { targetTopic } from "../../core/targets.js";
import type { Target } from "../../host/target-workers.js";
import type * as Handlers from "../../targets/index.js";
import { duration, type FlagParser, integer } from "../flags.js";
import { COMMAND_DETAILS, type Fields, membersOf, TARGET_FIELDS } from "./fields.js";
import { readPactOptions, type WrittenPactTarget } from "./read-pact.js";
import { readValue, reveal, type Value } from "./secrets.js";
import { isNull, textOf } from "./values.js";
import { Mistake, type Tree } from "./yaml-tree.js";

const DEFAULT_CONCURRENCY = 10;
const HTTP_FIELDS = ["url", "method", "headers", "secretFile", "secretEnv", "caFile"] as const;
const NAMED_TARGET_FIELDS = [...TARGET_FIELDS, "pact", "timeout", "concurrency"] as const;

type TargetFields = Partial<Record<(typeof NAMED_TARGET_FIELDS)[number], Tree>>;

/** What a handler is made with. */
export interface Surroundings {
  readonly handlers: typeof Handlers;
  /** Where relative paths start. */
  readonly folder: string;
  /** The variables from which any target of the file takes a secret. */
  readonly secretVariables: readonly string[];
  readonly logger: Logger;
}

export interface WrittenTarget extends Omit<Target, "handler"> {
  readonly kind: "command" | "http";
  readonly secretVariables: readonly string[];
  /** Every error is a `Mistake`. */
  createHandler(surroundings: Surroundings): FireHandler;
}

export function readNamedTarget(name: string, tree: Tree): WrittenTarget | WrittenPactTarget {
  if (tree.kind !== "map") throw new Mistake(tree.line, "is not a map of fields; give it a command, http or pact");
  const { pact, ...fields } = withoutNulls(membersOf(tree, NAMED_TARGET_FIELDS));
  if (pact) {
    const other = NAMED_TARGET_FIELDS.find((key) => key !== "concurrency" && key in fields) as keyof typeof fields;
    if (fields[other]) throw new Mistake(fields[other].line, `${other}: does not go with pact; leave it out`);
    checkName(name, tree.line);
    return { name, kind: "pact", concurrency: concurrencyOf(fields), ...readPactOptions(pact) };
  }
  const target = readTarget(name, tree.line, fields, false);
  if (!target) throw new Mistake(tree.line, "does nothing; give it a command, http or pact");
  return target;
}

/** Nothing if the job has neither `command` nor `http`. */
export function readInlineTarget(id: string, line: number, fields: Fields): WrittenTarget | undefined {
  return readTarget(id, line, { ...withoutNulls(fields), timeout: undefined }, true);
}

function readTarget(name: string, line: number, fields: TargetFields, isInline: boolean): WrittenTarget | undefined {
  const { command, http } = fields;
  if (command && http) throw new Mistake(http.line, "http: stands beside command; keep one");
  for (const key of command ? [] : COMMAND_DETAILS) {
    if (fields[key]) throw new Mistake(fields[key].line, `${key}: goes with command; leave it out`);
  }
  const written = command ?? http;
  if (!written) return undefined;
  checkName(name, line);
  const timeout = parsed(fields.timeout, "timeout", duration);
  if (timeout === 0 || (timeout ?? 0) > MAX_DELAY_MS) {
    throw new Mistake(fields.timeout?.line ?? line, "timeout: is out of range; use 1ms to 366d");
  }
  const { values, create } = command ? readCommand(name, command, fields, timeout) : readHttp(written, timeout);
  return {
    name,
    kind: command ? "command" : "http",
    isInline,
    concurrency: concurrencyOf(fields),
    needsGuard: command !== undefined || values.some(mayBeSecret),
    secretVariables: values.filter(({ from }) => from === "env").map(({ text }) => text),
    createHandler: create,
  };
}

function checkName(name: string, line: number): void {
  onLine(line, () => {
    checkId("its name", name);
    checkId("its topic", targetTopic(name));
  });
}

function concurrencyOf({ concurrency }: TargetFields): number {
  return parsed(concurrency, "concurrency", integer(1, MAX_BATCH)) ?? DEFAULT_CONCURRENCY;
}

/** A header that is written in place may well be a key too, and so may the user or the query of a URL. */
function mayBeSecret({ from, field, text }: Value): boolean {
  return from !== "text" || field !== "url" || /[@?]/.test(text);
}

interface Kind {
  readonly values: readonly Value[];
  create(surroundings: Surroundings): FireHandler;
}

function readCommand(name: string, tree: Tree, fields: TargetFields, timeout: number | undefined): Kind {
  if (tree.kind === "map") {
    throw new Mistake(tree.line, "command: is a map; give a list, or a line, in quotes if it has a colon or braces");
  }
  const command = tree.kind === "list" ? tree.items.map((item) => textOf(item, "command")) : tree.text;
  if (!(typeof command === "string" ? command.trim() : command[0])) {
    throw new Mistake(tree.line, "command: is empty; give a shell line or a list of arguments");
  }
  if (fields.shell && tree.kind === "list") {
    throw new Mistake(fields.shell.line, "shell: goes with a line, and this command is a list; leave it out");
  }
  const [shell, cwd, stdin] = (["shell", "cwd", "stdin"] as const).map(
    (key) => fields[key] && textOf(fields[key], key),
  );
  const env = valuesOf(fields.env, "env");
  return {
    values: [...env.values()],
    create({ handlers, folder, secretVariables, logger }) {
      return locating({ ...fields, command: tree }, tree.line, () =>
        handlers.commandTarget({
          command,
          shell: shell?.includes("/") ? resolve(folder, shell) : shell,
          cwd: resolve(folder, cwd ?? "."),
          env: revealAll(env, folder),
          hideEnv: secretVariables,
          stdin,
          timeout,
          onOutput: (line, fire) => logger.info({ target: name, fire: fire.id, line }, "output"),
        }),
      );
    },
  };
}

function readHttp(tree: Tree, timeout: number | undefined): Kind {
  const fields = tree.kind === "map" ? withoutNulls(membersOf(tree, HTTP_FIELDS)) : { url: tree };
  if (!fields.url) throw new Mistake(tree.line, "http: has no url; add one");
  if (fields.secretFile && fields.secretEnv) {
    throw new Mistake(fields.secretEnv.line, "secretEnv: stands beside secretFile; keep one");
  }
  const named = (key: "secretFile" | "secretEnv" | "caFile", from: Value["from"]): Value | undefined =>
    fields[key] && { from, text: textOf(fields[key], key), field: key, line: fields[key].line };
  const url = readValue(fields.url, "url");
  const method = fields.method && textOf(fields.method, "method").toUpperCase();
  const headers = valuesOf(fields.headers, "headers");
  const secretFile = named("secretFile", "file");
  const secretEnv = named("secretEnv", "env");
  const caFile = named("caFile", "file");
  return {
    values: [url, ...headers.values(), secretFile, secretEnv].filter((value) => value !== undefined),
    create: ({ handlers, folder }) =>
      locating({ ...fields, secret: fields.secretEnv }, tree.line, () =>
        handlers.httpTarget({
          url: reveal(url, folder),
          secretPath: url.from !== "text",
          method,
          headers: revealAll(headers, folder),
          secretFile: secretFile && resolve(folder, secretFile.text),
          secret: secretEnv && reveal(secretEnv, folder),
          caFile: caFile && resolve(folder, caFile.text),
          timeout,
        }),
      ),
  };
}

function valuesOf(tree: Tree | undefined, field: string): Map<string, Value> {
  if (!tree) return new Map();
  if (tree.kind !== "map") throw new Mistake(tree.line, `${field}: is not a map; write it like {NAME: value}`);
  return new Map([...tree.members].map(([key, member]) => [key, readValue(member, `${field}.${key}`)]));
}

function revealAll(values: Map<string, Value>, folder: string): Record<string, string> {
  return Object.fromEntries([...values].map(([key, value]) => [key, reveal(value, folder)]));
}

/** A handler's refusal starts with the option at fault, which leads to the line. */
function locating<T>(fields: Readonly<Record<string, Tree | undefined>>, line: number, create: () => T): T {
  try {
    return create();
  } catch (error) {
    if (error instanceof Mistake) throw error;
    const { message, rawMessage = message } = error as Error & { rawMessage?: string };
    throw new Mistake(fields[/^\w*/.exec(rawMessage)?.[0] ?? ""]?.line ?? line, rawMessage);
  }
}

function onLine<T>(line: number, work: () => T): T {
  return locating({}, line, work);
}

function parsed<T>(tree: Tree | undefined, field: string, parse: FlagParser<T>): T | undefined {
  return tree && onLine(tree.line, () => parse(textOf(tree, field), field, undefined));
}

function withoutNulls<Members extends Partial<Record<string, Tree>>>(members: Members): Members {
  return Object.fromEntries(Object.entries(members).filter(([, tree]) => tree && !isNull(tree))) as Members;
}
