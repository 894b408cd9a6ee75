// Builds, hashes and signs commands.
//
// A node knows a command by the hash of its exact text. So the text is made once, from nothing but the arguments, and
// everything after that (the request key, who signs, when it expires) is read from the text itself.

import { createPublicKey, verify } from "node:crypto";
import { blake2b } from "@noble/hashes/blake2.js";
import { parseDecimal } from "../../core/pact/decimal.js";
import { paramValueOf } from "../../core/pact/params.js";
import { badOption } from "../target.js";
import { type CheckedCapability, capabilitiesOf, checkGasPayer, substitute } from "./capabilities.js";
import { dataOf, entriesOf, objectOf, textOf } from "./option-values.js";
import type { KeyResolver, PactValue, PlannedStep } from "./options.js";
import { type NodeSettings, type PactSettings, publicKeyIn } from "./settings.js";

/** What comes before the 32 bytes of an Ed25519 public key in SPKI (RFC 8410). */
const SPKI_PREFIX = "302a300506032b6570032100";

export interface Signer {
  readonly publicKey: string;
  readonly capabilities: readonly CheckedCapability[];
}

/** What a transaction does, and who signs for it. It is plain JSON. */
export interface Transaction {
  readonly code: string;
  readonly data: Readonly<Record<string, PactValue>>;
  readonly signers: readonly Signer[];
}

export interface CommandInput extends Transaction {
  readonly network: string;
  readonly chain: string;
  readonly sender: string;
  /** They join the data, and take the place of each `{param: NAME}` in the capabilities. */
  readonly params: Readonly<Record<string, PactValue>>;
  readonly gasLimit: number;
  readonly gasPrice: string;
  /** In seconds. A node refuses one that leads its clock, so date it back. */
  readonly creationTime: number;
  readonly ttlSeconds: number;
  /** All that tells two otherwise equal commands apart. */
  readonly nonce: string;
}

export interface UnsignedCommand {
  readonly cmd: string;
  /** Also its request key. */
  readonly hash: string;
}

export interface SignedCommand extends UnsignedCommand {
  readonly sigs: readonly { readonly sig: string }[];
}

export function buildCommand(input: CommandInput): UnsignedCommand {
  const { code, params, gasLimit, creationTime, ttlSeconds } = input;
  const gasPrice = parseDecimal(input.gasPrice);
  if (gasPrice === undefined || ![gasLimit, creationTime, ttlSeconds].every(Number.isSafeInteger)) {
    throw new RangeError("a command needs a decimal price, and whole numbers for its gas limit and times");
  }
  const valueFor = (kind: "param" | "gas", name: string): PactValue => {
    if (kind === "gas") return name === "limit" ? { int: gasLimit } : paramValueOf("decimal", gasPrice);
    if (!Object.hasOwn(params, name)) throw new RangeError(`a capability needs the parameter ${name}`);
    return params[name] as PactValue;
  };
  const signers = input.signers.map(({ publicKey, capabilities }) => {
    if (capabilities.length === 0) throw new RangeError("a signer without capabilities would sign for everything");
    const clist = capabilities.map(({ name, args }) => ({ name, args: args.map((arg) => substitute(arg, valueFor)) }));
    return { pubKey: publicKey, scheme: "ED25519", clist };
  });
  const body = JSON.stringify({
    networkId: input.network,
    payload: { exec: { code, data: { ...input.data, ...params } } },
    signers,
    nonce: input.nonce,
    meta: { chainId: input.chain, sender: input.sender, creationTime, ttl: ttlSeconds, gasLimit },
  });
  // The price is a bare number, and is written as text so that it never passes through a double.
  const cmd = `${body.slice(0, -"}}".length)},"gasPrice":${gasPrice}}}`;
  return { cmd, hash: hashOf(cmd) };
}

/** The request key of a command's text. */
export function hashOf(cmd: string): string {
  return Buffer.from(blake2b(Buffer.from(cmd), { dkLen: 32 })).toString("base64url");
}

export function createdAtMs(cmd: string): number {
  return (JSON.parse(cmd) as { meta: { creationTime: number } }).meta.creationTime * 1000;
}

/** No block whose parent has this time or a later one can hold the command. */
export function expiresAtMs(cmd: string): number {
  const { meta } = JSON.parse(cmd) as { meta: { creationTime: number; ttl: number } };
  return (meta.creationTime + meta.ttl) * 1000;
}

/** Signs for each signer that the text names. A signature that does not verify is never returned. */
export async function signCommand(cmd: string, keys: KeyResolver): Promise<SignedCommand> {
  const hash = hashOf(cmd);
  const sigs: { sig: string }[] = [];
  for (const { pubKey } of (JSON.parse(cmd) as { signers: { pubKey: string }[] }).signers) {
    let sig: string;
    try {
      sig = Buffer.from(await keys.sign(pubKey, Buffer.from(hash, "base64url"))).toString("hex");
    } catch {
      // What a vault throws may hold its credentials, or a key.
      throw new Error(`the key ${pubKey} did not sign: it is not the target's, or its keyResolver failed`);
    }
    if (!isSignatureOf(pubKey, hash, sig)) throw new Error(`the keyResolver gave a wrong signature for ${pubKey}`);
    sigs.push({ sig });
  }
  return { cmd, hash, sigs };
}

export function isSignatureOf(publicKey: string, hash: string, sig: string): boolean {
  const key = createPublicKey({ key: Buffer.from(SPKI_PREFIX + publicKey, "hex"), format: "der", type: "spki" });
  return verify(null, Buffer.from(hash, "base64url"), key, Buffer.from(sig, "hex"));
}

/** Holds a resolver's step to the rules for a target's own options. Errors start with `field`, such as `steps[0]`. */
export function transactionOfStep(
  step: PlannedStep,
  field: string,
  settings: PactSettings,
  node: NodeSettings,
  signers: readonly Signer[],
): Transaction {
  const given = objectOf(step, field, ["name", "code", "data", "capabilities"]);
  const code = textOf(given.code, `${field}.code`);
  const taken = [...Object.keys(settings.data), ...settings.params.map(({ name }) => name)];
  const data = { ...settings.data, ...dataOf(given.data, `${field}.data`, taken) };
  const replaced = new Map<string, CheckedCapability[]>();
  for (const [key, list] of entriesOf(given.capabilities ?? {}, `${field}.capabilities`)) {
    const signer = signers.find(({ publicKey }) => publicKey === publicKeyIn(key));
    if (!signer) throw badOption(`${field}.capabilities`, "names a key that is not one of the target's signers");
    replaced.set(signer.publicKey, capabilitiesOf(list, `${field}.capabilities.${signer.publicKey}`, settings));
  }
  const stepSigners = signers.map(({ publicKey, capabilities }) => ({
    publicKey,
    capabilities: replaced.get(publicKey) ?? capabilities,
  }));
  checkGasPayer(stepSigners, node.gasStation, `${field}.capabilities`);
  return { code, data, signers: stepSigners };
}
