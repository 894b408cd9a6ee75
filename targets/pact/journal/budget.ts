// What a target has used of its limits for a UTC day, in one mode.
//
// Each command takes the next numbered slot before it is stored. A slot holds the day's sums up to and including it, so
// only the last one is read, and of two executors that want the last of a budget only one can write it.
//
// A kill may come between the slot and the command, and the retry must not take a second slot. So each slot names its
// claim, and whoever wants the next slot first writes a receipt under that name. A claim with a slot thus has a receipt
// by the time that its retry looks for one.

import { hash } from "node:crypto";
import { addDecimals, compareDecimals, multiplyDecimal } from "../../../core/pact/decimal.js";
import type { PactSettings } from "../settings.js";
import type { Mode } from "./entry.js";
import type { Journal } from "./journal.js";
import { parseRecord } from "./records.js";

export interface Spending {
  readonly settings: Pick<PactSettings, "name" | "maxPerDay" | "params">;
  readonly mode: Mode;
  /** The values of the parameters, as plain text. */
  readonly texts: Readonly<Record<string, string>>;
  readonly nowMs: number;
}

interface Slot {
  readonly claim: string;
  readonly sums: readonly (readonly [name: string, sum: string])[];
}

/** Takes a slot for the command with this name, unless it has one. Gives the reason if the budget has no room. */
export async function takeBudget(journal: Journal, spending: Spending, command: string): Promise<string | undefined> {
  const folder = folderOf(spending);
  const claim = digest([command, amountsOf(spending)]);
  for (;;) {
    const { count, last } = await lastSlot(journal, folder);
    if (last) await journal.put(folder, `claim-${last.claim}`, "");
    if ((await journal.get(folder, `claim-${claim}`)) !== undefined) return undefined;
    const sums = sumsAfter(last, spending);
    const problem = excess(spending, count + 1, sums);
    if (problem) return problem;
    const text = JSON.stringify({ claim, sums: [...sums] } satisfies Slot);
    if ((await journal.put(folder, String(count + 1), text)) === text) return undefined;
  }
}

/** Why the budget would have no room for this many commands, if so. It takes nothing. */
export async function checkBudget(journal: Journal, spending: Spending, commands: number): Promise<string | undefined> {
  const { count, last } = await lastSlot(journal, folderOf(spending));
  return excess(spending, count + commands, sumsAfter(last, spending, commands));
}

/** Slots have no gaps, so doubling and then halving finds the last. */
async function lastSlot(journal: Journal, folder: string): Promise<{ count: number; last: Slot | undefined }> {
  let [count, free] = [0, Number.POSITIVE_INFINITY];
  let last: Slot | undefined;
  while (count + 1 < free) {
    const number = Number.isFinite(free) ? Math.floor((count + free) / 2) : 2 * count + 1;
    const text = await journal.get(folder, String(number));
    if (text === undefined) free = number;
    else [count, last] = [number, parseRecord<Slot>(journal.records, folder, String(number), text)];
  }
  return { count, last };
}

/** Every number is summed, so that a limit which is added during the day counts what went before. */
function amountsOf({ settings, texts }: Spending): [string, string][] {
  const numbers = settings.params.filter(({ type }) => type === "integer" || type === "decimal");
  return numbers.map(({ name }) => [name, (texts[name] as string).replace("-", "")]);
}

function sumsAfter(last: Slot | undefined, spending: Spending, commands = 1): Map<string, string> {
  const sums = new Map(last?.sums);
  for (const [name, amount] of amountsOf(spending)) {
    sums.set(name, addDecimals(sums.get(name) ?? "0", multiplyDecimal(amount, commands)));
  }
  return sums;
}

function excess({ settings, nowMs }: Spending, count: number, sums: Map<string, string>): string | undefined {
  const day = `${dayOf(nowMs)} (UTC)`;
  if (count > settings.maxPerDay)
    return `it would be transaction ${count} of ${day}, and maxPerDay is ${settings.maxPerDay}`;
  const over = settings.params.find(
    ({ name, maxPerDay }) => maxPerDay && compareDecimals(sums.get(name) as string, maxPerDay) > 0,
  );
  return over && `${over.name} would come to ${sums.get(over.name)} on ${day}, and its maxPerDay is ${over.maxPerDay}`;
}

/** A target's name may hold anything, and some disks do not tell upper case from lower. */
function folderOf({ settings, mode, nowMs }: Spending): string {
  return `budgets/${dayOf(nowMs)}/${mode}-${digest(settings.name)}`;
}

function dayOf(timeMs: number): string {
  return new Date(timeMs).toISOString().slice(0, "yyyy-mm-dd".length);
}

function digest(value: unknown): string {
  return hash("sha256", JSON.stringify(value)).slice(0, 32);
}
