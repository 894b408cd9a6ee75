import type { PactResult, PactTransactionResult } from "../core/pact/result.js";

/** One line about the last transaction. Only text of any length goes through `shorten`, so a request key stays whole. */
export function pactNoteOf(result: PactResult, shorten: (text: string) => string): string {
  const { status, transactions } = result;
  const last = transactions.at(-1);
  const requestKey = last ? last.requestKey : result.requestKey;
  const facts = [
    [status, requestKey].filter(Boolean).join(" "),
    last?.step && `step ${shorten(last.step)}`,
    transactions.length > 1 && `last of ${transactions.length}`,
    last?.gas !== undefined && `gas ${last.gas}`,
    last?.fee && `fee ${shorten(last.fee)}`,
    last?.block && `block ${last.block.height}`,
    !requestKey && result.requestKey && `after ${result.requestKey}`,
  ];
  const reason = last?.reason ? `: ${shorten(last.reason.replace(/\s+/g, " "))}` : "";
  return facts.filter(Boolean).join(", ") + reason;
}

/** Names and values: all that is known of each transaction, under a heading if there are several. */
export function pactRowsOf({ status, transactions }: PactResult): string[][] {
  const [only] = transactions;
  if (only && transactions.length === 1 && !only.step) return [["transaction", only.status], ...factsOf(only)];
  return [
    ["result", status],
    ...transactions.flatMap((transaction, index) => [
      [`transaction ${index + 1}`, [transaction.step, transaction.status].filter(Boolean).join(": ")],
      ...factsOf(transaction),
    ]),
  ];
}

function factsOf(transaction: PactTransactionResult): string[][] {
  const { requestKey, network, chain, gas, gasLimit, gasPrice, fee, block, data, events, continuation } = transaction;
  const facts = {
    "request key": requestKey,
    network: network && `${network}, chain ${chain}`,
    gas,
    "gas limit": gasLimit,
    "gas price": gasPrice,
    fee,
    block: block && [block.height, block.hash, block.time].filter((part) => part !== undefined).join(" "),
    returned: JSON.stringify(data),
    events: events?.length ? JSON.stringify(events) : undefined,
    continuation: JSON.stringify(continuation ?? undefined),
    reason: transaction.reason,
    "left out": transaction.truncated ? "data, events or a continuation, which were too large to keep" : undefined,
  };
  return Object.entries(facts).map(([name, value]) => [`  ${name}`, String(value ?? "")]);
}
