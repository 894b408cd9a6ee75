// What a key signs for: checking a list of capabilities, and putting values in place of its references.

import { badOption } from "../target.js";
import { listOf, objectOf, pactValueOf, type ReferenceCheck, textOf } from "./option-values.js";
import type { PactValue } from "./options.js";
import type { ParamSettings } from "./param-settings.js";

/** A module, perhaps in a namespace, and a name. Those of Pact may hold many kinds of sign. */
const QUALIFIED_NAME = /^[^\s.()[\]{}"',:;]+(\.[^\s.()[\]{}"',:;]+){1,2}$/;

export interface CheckedCapability {
  readonly name: string;
  /** They may hold `{param: NAME}` and `{gas: "limit" | "price"}`, at any depth. */
  readonly args: readonly PactValue[];
}

export function capabilitiesOf(value: unknown, field: string, settings: ParamSettings): CheckedCapability[] {
  const list = listOf(value ?? [], field);
  if (list.length === 0) throw badOption(field, "is empty, which would sign for everything; list what the key may do");
  const checkReference: ReferenceCheck = (kind, name, path) => {
    if (kind === "gas") {
      if (name !== "limit" && name !== "price") throw badOption(path, "is not known; use limit or price");
    } else if (!settings.params.some((param) => param.name === name)) {
      throw badOption(path, "is not one of the target's params");
    } else if (!settings.signableParams.includes(name as string)) {
      throw badOption(path, `${name} has no limits; give params.${name} oneOf or max, or else any: true`);
    }
  };
  return list.map((item, index) => {
    const path = `${field}[${index}]`;
    const given = objectOf(item, path, ["name", "args"]);
    const name = textOf(given.name, `${path}.name`);
    if (!QUALIFIED_NAME.test(name)) throw badOption(`${path}.name`, "is not a full name such as coin.TRANSFER");
    const args = listOf(given.args ?? [], `${path}.args`);
    if (name === "coin.GAS" && args.length > 0) throw badOption(`${path}.args`, "coin.GAS takes none; leave them out");
    if (isGasPayer(name) && args.length !== 3) {
      throw badOption(`${path}.args`, "GAS_PAYER takes three; give a user, {gas: limit} and {gas: price}");
    }
    return { name, args: args.map((arg, place) => pactValueOf(arg, `${path}.args[${place}]`, checkReference)) };
  });
}

/** Refuses signers with which a node could not buy the gas from the account that is meant to pay. */
export function checkGasPayer(
  signers: readonly { readonly capabilities: readonly CheckedCapability[] }[],
  gasStation: boolean,
  field: string,
): void {
  const names = signers.flatMap(({ capabilities }) => capabilities.map(({ name }) => name));
  const payers = names.filter(isGasPayer).length;
  if (gasStation) {
    if (payers !== 1) throw badOption(field, `a gas station needs exactly one GAS_PAYER capability, not ${payers}`);
  } else if (!names.includes("coin.GAS")) {
    throw badOption(field, "no signer has coin.GAS; add that capability to the key of the sender");
  } else if (payers > 0) {
    throw badOption(field, "a signer has GAS_PAYER; name its account as gasStation in place of sender");
  }
}

/** The value, with each reference replaced. */
export function substitute(value: PactValue, valueFor: (kind: "param" | "gas", name: string) => PactValue): PactValue {
  if (typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map((item) => substitute(item, valueFor));
  const entries = Object.entries(value) as [string, PactValue][];
  const [kind, name] = entries.length === 1 ? (entries[0] ?? []) : [];
  if (kind === "param" || kind === "gas") return valueFor(kind, name as string);
  return Object.fromEntries(entries.map(([key, member]) => [key, substitute(member, valueFor)]));
}

function isGasPayer(name: string): boolean {
  return name.endsWith(".GAS_PAYER");
}
