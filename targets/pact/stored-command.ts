// Holds a stored command to its target before it is signed. Others may be able to write to the journal, such as whoever
// has the password of a database that it shares with the sidecar, and the target may have been narrowed since.
//
// The command is built again from the target, with only its parameters, gas and times taken from the stored text. If the
// bytes are the same, nothing else can be in it.

import { compareDecimals, multiplyDecimal } from "../../core/pact/decimal.js";
import { buildCommand } from "./command.js";
import type { Command, Entry } from "./journal/entry.js";
import type { Destination } from "./loaded-target.js";
import { nonceOf, paramsOf, transactionOf } from "./prepare.js";

interface StoredText {
  readonly payload: { readonly exec: { readonly data: Readonly<Record<string, unknown>> } };
  readonly meta: { readonly creationTime: number; readonly ttl: number };
}

/** For the entry's pending command. */
export function isMadeBy(to: Destination, entry: Entry, { cmd, gasLimit, gasPrice }: Command): boolean {
  const { settings, place } = to;
  if (entry.plan?.resolver !== settings.resolver) return false;
  try {
    const { payload, meta } = JSON.parse(cmd) as StoredText;
    const given = settings.params.map(({ name }) => [name, textOf(payload.exec.data[name])]);
    const rebuilt = buildCommand({
      ...transactionOf(to, entry.plan?.steps[entry.successes]),
      params: paramsOf(to, Object.fromEntries(given)).values,
      network: place.network,
      chain: place.chain,
      sender: place.sender,
      gasLimit,
      gasPrice,
      creationTime: meta.creationTime,
      ttlSeconds: meta.ttl,
      nonce: nonceOf(entry.key, entry.submissions.length - 1),
    });
    return rebuilt.cmd === cmd && compareDecimals(multiplyDecimal(gasPrice, gasLimit), settings.maxFee) <= 0;
  } catch {
    return false;
  }
}

/** A value such as `{decimal: "25.5"}`, as a payload would give it. */
function textOf(value: unknown): string {
  return String(typeof value === "object" && value !== null ? Object.values(value)[0] : value);
}
