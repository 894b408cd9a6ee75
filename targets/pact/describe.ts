// What an executor tells the sidecar of a Pact target.

import { create } from "@bufbuild/protobuf";
import { type PactTarget, PactTargetSchema } from "../../gen/tocsin/v1/pact_pb.js";
import type { CheckedCapability } from "./capabilities.js";
import type { Signer } from "./command.js";
import type { PactValue } from "./options.js";
import type { PactSettings } from "./settings.js";

/** `signers` are those of the live mode. The fields that name the journal are left to the caller. */
export function describeTarget(settings: PactSettings, signers: readonly Signer[]): PactTarget {
  const { network, chain, code, sender, gasStation } = settings.live;
  return create(PactTargetSchema, {
    network,
    chain,
    code,
    resolver: settings.resolver,
    params: [...settings.params],
    sender,
    gasStation,
    signers: signers.map(({ publicKey, capabilities }) => ({
      publicKey,
      capabilities: capabilities.map(capabilityText),
    })),
    gasLimit: settings.gasLimit === "auto" ? 0 : settings.gasLimit,
    gasCeiling: settings.gasCeiling,
    gasPrice: settings.gasPrice,
    maxFee: settings.maxFee,
    maxPerDay: settings.maxPerDay,
    confirmations: settings.confirmations,
    maxLatenessSeconds: BigInt(Math.ceil(settings.maxLatenessMs / 1000)),
    hasTestNode: settings.test !== undefined,
    explorerUrl: settings.explorerUrl,
    publicRequestKeys: settings.publicRequestKeys,
  });
}

/** As in `(coin.TRANSFER "k:1a2b" <to> <amount>)`. */
export function capabilityText({ name, args }: CheckedCapability): string {
  return `(${[name, ...args.map(valueText)].join(" ")})`;
}

function valueText(value: PactValue): string {
  if (typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(valueText).join(" ")}]`;
  const entries = Object.entries(value) as [string, PactValue][];
  const [tag, inner] = entries.length === 1 ? (entries[0] ?? []) : [];
  if (tag === "param") return `<${inner}>`;
  if (tag === "gas") return `<gas ${inner}>`;
  if (tag === "int" || tag === "decimal") return String(inner);
  if (tag === "time") return `(time "${inner}")`;
  return `{${entries.map(([key, member]) => `${JSON.stringify(key)}: ${valueText(member)}`).join(", ")}}`;
}
