// Turns what the journal knows into a fire's result and error.

import { nestsDeeperThan } from "../../core/json-text.js";
import { byteLength, MAX_VALUE_BYTES, MAX_VALUE_DEPTH } from "../../core/limits.js";
import { multiplyDecimal } from "../../core/pact/decimal.js";
import type { PactResult, PactStatus, PactTransactionResult } from "../../core/pact/result.js";
import type { Command, Entry, Mode, Origin } from "./journal/entry.js";
import type { Execution } from "./node.js";

/** Leaves room for the fields around the transactions. */
const MAX_BYTES = MAX_VALUE_BYTES - 1024;
/** A transaction's `data` is inside the result, its list and the transaction. */
const MAX_DETAIL_DEPTH = MAX_VALUE_DEPTH - 3;
const MAX_REASON_CHARACTERS = 2000;
const DETAILS = ["events", "data", "continuation"] as const;

type Gas = Pick<Command, "gas" | "gasLimit" | "gasPrice">;

export function gasFacts({ gas, gasLimit, gasPrice }: Gas): Partial<PactTransactionResult> {
  return { gas, gasLimit, gasPrice, fee: multiplyDecimal(gasPrice, gas) };
}

export function executionFacts({ data, events, continuation, reason }: Execution): Partial<PactTransactionResult> {
  return { data, events, continuation, reason };
}

export function commandResult(command: Command, status: PactStatus, reason?: string): PactTransactionResult {
  const { step, hash: requestKey, network, chain } = command;
  // A command that is never mined costs nothing.
  const cost = status === "expired" || status === "rejected" ? { fee: "0" } : {};
  return { status, step, requestKey, network, chain, ...gasFacts(command), ...cost, reason };
}

export function refusedResult(
  { network, chain }: Origin,
  step: string | undefined,
  reason: string,
): PactTransactionResult {
  return { status: "refused", step, network, chain, reason: reason.slice(0, MAX_REASON_CHARACTERS).toWellFormed() };
}

/** Undefined while nothing has been decided. */
export function resultOf(entry: Entry): PactResult | undefined {
  const { plan, refusal, submissions } = entry;
  const mode = (submissions.at(-1)?.command ?? plan ?? refusal)?.mode;
  if (!mode) return undefined;
  const transactions = submissions.map(
    ({ command, outcome, declined }) => outcome ?? commandResult(command, "pending", declined),
  );
  if (refusal) transactions.push(refusal.result);
  else if (plan && entry.allowsCommand && !entry.hasFailed) {
    // A plan that is half done must not read as a success.
    const { network, chain, steps } = plan;
    transactions.push({ status: "pending", step: steps[entry.successes]?.name, network, chain });
  }
  return summary(mode, transactions, entry.hasSucceeded ? "succeeded" : undefined);
}

export function summary(mode: Mode, transactions: readonly PactTransactionResult[], status?: PactStatus): PactResult {
  return {
    status: status ?? transactions.at(-1)?.status ?? "simulated",
    mode,
    requestKey: transactions.findLast(({ requestKey }) => requestKey)?.requestKey,
    transactions: fitted(transactions),
  };
}

/** Undefined for a success. */
export function errorOf({ status, transactions }: PactResult): string | undefined {
  if (status === "succeeded" || status === "simulated") return undefined;
  const { step, requestKey, reason } = transactions.at(-1) as PactTransactionResult;
  const what = requestKey ? `transaction ${requestKey} ${status === "rejected" ? "was rejected" : status}` : "not sent";
  return `${step === undefined ? "" : `step ${step}: `}${what}: ${reason}`;
}

/** Leaves out details, the largest first, until the sidecar can keep the rest. */
export function fitted(transactions: readonly PactTransactionResult[]): PactTransactionResult[] {
  const sized = (result: PactTransactionResult) => ({ result, bytes: byteLength(JSON.stringify(result)) + 1 });
  const without = (result: PactTransactionResult, detail: (typeof DETAILS)[number]) => ({
    ...result,
    [detail]: undefined,
    truncated: true,
  });
  const kept = transactions.map((result) => {
    const tooDeep = DETAILS.filter((detail) => nestsDeeperThan(JSON.stringify(result[detail] ?? 0), MAX_DETAIL_DEPTH));
    return sized(tooDeep.reduce(without, result));
  });
  const fits = (): boolean => kept.reduce((sum, { bytes }) => sum + bytes, 0) <= MAX_BYTES;
  while (!fits()) {
    const details = kept.flatMap((item) =>
      DETAILS.filter((detail) => item.result[detail] !== undefined).map((detail) => ({
        item,
        detail,
        length: JSON.stringify(item.result[detail]).length,
      })),
    );
    const [largest] = details.sort((a, b) => b.length - a.length);
    if (largest) Object.assign(largest.item, sized(without(largest.item.result, largest.detail)));
    // It takes dozens of orders for one occurrence to get here.
    else kept.shift();
  }
  return kept.map(({ result }) => result);
}
