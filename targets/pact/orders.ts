// What a person can do with the journal, from any process and without keys.

import { TocsinError } from "../../core/errors.js";
import type { PactResult } from "../../core/pact/result.js";
import type { Entry } from "./journal/entry.js";
import { Journal, Overtaken } from "./journal/journal.js";
import { resultOf } from "./report.js";

/** What the journal knows of the fire with this key. Undefined if nothing has been decided for it. */
export async function lookUpTransactions(journal: string, idempotencyKey: string): Promise<PactResult | undefined> {
  const opened = await Journal.open(journal, "read");
  try {
    const result = resultOf(await opened.read(idempotencyKey));
    // As it would come from the sidecar, with no member that is undefined.
    return result && JSON.parse(JSON.stringify(result));
  } finally {
    opened.close();
  }
}

/**
 * Allows one new command for the fire with this key, which is made when the fire is recovered. It rejects unless the
 * last command has failed, expired or been rejected, or the fire was refused for its age.
 */
export async function orderTransaction(journal: string, idempotencyKey: string): Promise<void> {
  const opened = await Journal.open(journal, "write");
  try {
    for (;;) {
      const entry = await opened.read(idempotencyKey);
      const isRefusedForAge = entry.refusal?.needsOrder === true && !entry.isRefusalLifted;
      if (entry.orderedAtMs !== undefined && !isRefusedForAge && !entry.hasSucceeded) return;
      if (entry.hasSucceeded || !(entry.hasFailed || isRefusedForAge)) throw refusalOf(entry);
      try {
        return await opened.append(entry, { type: "order", atMs: Date.now() });
      } catch (error) {
        if (!(error instanceof Overtaken)) throw error;
      }
    }
  } finally {
    opened.close();
  }
}

function refusalOf(entry: Entry): TocsinError {
  const { key, pending } = entry;
  if (entry.length === 0) return new TocsinError("not_found", `the journal has nothing for the key ${key}`);
  const problem = pending
    ? `transaction ${pending.command.hash} is pending, and may yet be mined; wait for its outcome`
    : entry.hasSucceeded
      ? "it has succeeded, and another transaction would pay twice"
      : "its next transaction has not been made, so it needs no order; recover the fire if that has failed";
  return new TocsinError("failed_precondition", `no transaction is ordered for ${key}: ${problem}`);
}
