import { isObject, type JsonObject, show } from "../../core/bundle/json-fields.js";
import { invalid, quote } from "../../core/errors.js";
import { idFault } from "../../core/limits.js";

export interface DeadlineKey {
  readonly source: string;
  readonly claimId: string;
  readonly fireAtMs: number;
}

export interface PendingDeadline extends DeadlineKey {
  readonly runId: string | undefined;
}

export interface EphemerisState {
  readonly pending: readonly PendingDeadline[];
  readonly fired: readonly DeadlineKey[];
  /** The number of a log's last line, if that was cut short and left out. */
  readonly tornLine?: number | undefined;
}

const LOG_START = /^\s*\{\s*"op"/;
const SNAPSHOT_START = /^\s*\{\s*"op"\s*:\s*"snapshot"/;

/** Reads either of Ephemeris's formats. An error says where the damage is. */
export function parseEphemerisStore(text: string): EphemerisState {
  const lines = text.split(/\r\n?|\n/);
  const first = lines.find(isFilled);
  if (first === undefined) return { pending: [], fired: [] };
  const isLog = LOG_START.test(first) || objectIn(first)?.op !== undefined;
  return isLog ? replayLog(lines) : parseJsonStore(lines);
}

function parseJsonStore(lines: readonly string[]): EphemerisState {
  let store: unknown;
  try {
    store = JSON.parse(lines.join("\n"));
  } catch {
    const index = firstDamagedLine(lines);
    throw invalid(`line ${index + 1}: the JSON breaks at ${quote(lines[index]?.trim() ?? "")}`);
  }
  if (!isObject(store)) throw invalid(`is ${show(store)}, not an Ephemeris store`);
  if (store.version !== 1) throw invalid(`version is ${show(store.version)}, where an Ephemeris store has 1`);
  const sets = new Sets();
  sets.load(store, "");
  return sets.state();
}

function replayLog(lines: readonly string[]): EphemerisState {
  const sets = new Sets();
  const lastIndex = lines.findLastIndex(isFilled);
  for (const [index, line] of lines.entries()) {
    if (!isFilled(line)) continue;
    const at = `line ${index + 1}: `;
    const entry = objectIn(line);
    if (entry === undefined) {
      // A snapshot is never appended, so one that is cut short is damage, and leaving it out would lose everything.
      const isTorn = index === lastIndex && isCutShort(line) && !SNAPSHOT_START.test(line);
      if (isTorn) return { ...sets.state(), tornLine: index + 1 };
      throw invalid(`${at}${quote(line)} is not a JSON object`);
    }
    if (entry.op === "snapshot") sets.load(entry, at);
    else if (entry.op === "arm") sets.arm(deadlineAt(entry.deadline, `${at}deadline`));
    else if (entry.op === "fire") sets.fire(keyAt(entry.key, `${at}key`));
    else if (entry.op === "remove") sets.remove(keyAt(entry.key, `${at}key`));
    else throw invalid(`${at}op is ${show(entry.op)}, not snapshot, arm, fire or remove`);
  }
  return sets.state();
}

class Sets {
  readonly #pending = new Map<string, PendingDeadline>();
  readonly #fired = new Map<string, DeadlineKey>();

  load({ pending, fired }: JsonObject, at: string): void {
    this.#pending.clear();
    this.#fired.clear();
    for (const [index, key] of listAt(fired, `${at}fired`).entries()) this.fire(keyAt(key, `${at}fired[${index}]`));
    for (const [index, deadline] of listAt(pending, `${at}pending`).entries()) {
      this.arm(deadlineAt(deadline, `${at}pending[${index}]`));
    }
  }

  arm(deadline: PendingDeadline): void {
    if (!this.#fired.has(textOf(deadline))) this.#pending.set(textOf(deadline), deadline);
  }

  fire(key: DeadlineKey): void {
    this.remove(key);
    this.#fired.set(textOf(key), key);
  }

  remove(key: DeadlineKey): void {
    this.#pending.delete(textOf(key));
  }

  state(): EphemerisState {
    return { pending: [...this.#pending.values()], fired: [...this.#fired.values()] };
  }
}

function textOf({ source, claimId, fireAtMs }: DeadlineKey): string {
  return `${source}\0${claimId}\0${fireAtMs}`;
}

function isFilled(line: string): boolean {
  return line.trim() !== "";
}

function objectIn(line: string): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(line);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function listAt(value: unknown, where: string): unknown[] {
  if (Array.isArray(value)) return value;
  throw invalid(`${where} is ${show(value)}, not a list`);
}

function deadlineAt(value: unknown, where: string): PendingDeadline {
  if (!isObject(value)) throw invalid(`${where} is ${show(value)}, not a deadline`);
  const { bundleSource, claimId, runId, fireAt } = value;
  if (typeof fireAt !== "number") throw invalid(`${where}.fireAt is ${show(fireAt)}, not epoch milliseconds`);
  return {
    source: idAt(bundleSource, `${where}.bundleSource`),
    claimId: idAt(claimId, `${where}.claimId`),
    runId: (runId ?? "") === "" ? undefined : idAt(runId, `${where}.runId`),
    fireAtMs: Math.ceil(fireAt),
  };
}

function keyAt(value: unknown, where: string): DeadlineKey {
  const [source, ...claimParts] = typeof value === "string" ? value.split("\0") : [];
  const fireAt = claimParts.pop() ?? "";
  if (claimParts.length === 0 || !/^-?\d+(\.\d+)?$/.test(fireAt)) {
    throw invalid(`${where} is ${show(value)}, not a source, a claim id and epoch milliseconds joined by NUL`);
  }
  return { source: idAt(source, where), claimId: idAt(claimParts.join("\0"), where), fireAtMs: Math.ceil(+fireAt) };
}

function idAt(value: unknown, where: string): string {
  if (typeof value !== "string" || value === "") throw invalid(`${where} is ${show(value)}, not an id`);
  const fault = idFault(value);
  if (fault) throw invalid(`${where}: ${fault}`);
  return value;
}

/** Whether JSON.parse finds no fault in the text before its end. */
function isCutShort(text: string): boolean {
  try {
    JSON.parse(text);
    return false;
  } catch (error) {
    const { message } = error as Error;
    return message.startsWith("Unexpected end") || Number(/at position (\d+)/.exec(message)?.[1]) >= text.length;
  }
}

/** The index of the line at which JSON goes wrong or ends too soon. JSON.parse often gives no position. */
function firstDamagedLine(lines: readonly string[]): number {
  let low = 0;
  let high = lines.findLastIndex((line) => line.trim() !== "");
  while (low < high) {
    const middle = (low + high) >> 1;
    // Inside a list, a document that is whole is cut short too.
    if (isCutShort(`[${lines.slice(0, middle + 1).join("\n")}\n`)) low = middle + 1;
    else high = middle;
  }
  return low;
}
