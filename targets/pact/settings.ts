// Checks a Pact target's options and fills in their defaults. It reads no key and calls no node.

import { resolve } from "node:path";
import { spanMs } from "../../client/arguments.js";
import { compareDecimals, decimalPlaces, multiplyDecimal } from "../../core/pact/decimal.js";
import { badOption } from "../target.js";
import { type CheckedCapability, capabilitiesOf, checkGasPayer } from "./capabilities.js";
import { NodeAddress } from "./node-address.js";
import { amountOf, dataOf, flagOf, listOf, objectOf, textOf, wholeOf } from "./option-values.js";
import type { ChainRuntime, PactTargetOptions, PactValue } from "./options.js";
import { type ParamSettings, paramSettingsOf } from "./param-settings.js";
import { isMainNetwork, KADENA, runtimeOfNetwork, STOA } from "./runtimes.js";

const MAX_SIGNERS = 100;
const MAX_PRICE_DECIMALS = 12;
const MAX_TTL_MS = 48 * 3_600_000;
const MAX_POLL_INTERVAL_MS = 3_600_000;
const MAX_CONFIRMATIONS = 200;
const MAX_INT32 = 2 ** 31 - 1;
const NODE_KEYS = ["node", "network", "chain", "sender", "gasStation", "signers", "code"] as const;
const KEYS = [
  ...NODE_KEYS,
  "runtime",
  "resolver",
  "data",
  "params",
  "gasLimit",
  "gasMargin",
  "gasCeiling",
  "maxStepGas",
  "gasPrice",
  "maxFee",
  "maxPerDay",
  "confirmations",
  "ttl",
  "maxLateness",
  "pollInterval",
  "test",
  "explorerUrl",
  "publicRequestKeys",
] as const;

type Given = Partial<Record<(typeof KEYS)[number], unknown>>;

export interface SignerSettings {
  /** Its place in the options, such as `test.signers[0]`. */
  readonly field: string;
  /** Exactly one of this and `publicKey` is set. */
  readonly keyFile?: string;
  readonly publicKey?: string;
  readonly capabilities: readonly CheckedCapability[];
}

/** What differs between a target's live and test modes. */
export interface NodeSettings {
  readonly address: NodeAddress;
  readonly network: string;
  readonly chain: string;
  /** The account that pays for gas, also where that is a gas station. */
  readonly sender: string;
  readonly gasStation: boolean;
  readonly signers: readonly SignerSettings[];
  /** Undefined if a resolver plans the transactions. */
  readonly code: string | undefined;
}

export interface GasSettings {
  readonly gasLimit: number | "auto";
  readonly gasMargin: number;
  readonly gasCeiling: number;
  readonly maxStepGas: number;
  /** Undefined: the chain's lowest at the time. */
  readonly gasPrice: string | undefined;
  readonly maxFee: string;
}

export interface PactSettings extends ParamSettings, GasSettings {
  readonly name: string;
  readonly runtime: ChainRuntime;
  readonly live: NodeSettings;
  readonly test: NodeSettings | undefined;
  readonly resolver: string | undefined;
  readonly data: Readonly<Record<string, PactValue>>;
  readonly maxPerDay: number;
  readonly confirmations: number;
  readonly ttlSeconds: number;
  readonly maxLatenessMs: number;
  readonly pollIntervalMs: number;
  readonly explorerUrl: string | undefined;
  readonly publicRequestKeys: boolean;
}

/** Throws a `ConnectError` whose message starts with the option's path. */
export function settingsOf(name: string, options: PactTargetOptions): PactSettings {
  const given = objectOf(options, "", KEYS);
  const params = paramSettingsOf(given.params);
  const live = nodeSettingsOf(given, "", params);
  const resolver = given.resolver === undefined ? undefined : textOf(given.resolver, "resolver");
  if (resolver === undefined && live.code === undefined) throw badOption("code", "is missing; give it, or a resolver");
  if (resolver !== undefined && live.code !== undefined) throw badOption("code", "is given with resolver; keep one");
  const runtime = runtimeOf(given.runtime, live.network);
  if (runtime.chains && !runtime.chains.includes(live.chain)) {
    throw badOption("chain", `is not a chain of this network; use one of ${runtime.chains.join(", ")}`);
  }
  const ttlMs = spanOf(given.ttl ?? "1h", "ttl");
  if (ttlMs > MAX_TTL_MS) throw badOption("ttl", "is longer than a node allows; give at most 48h");
  if (ttlMs % 1000 !== 0) throw badOption("ttl", "is not in whole seconds; give a span such as 10m");
  const pollIntervalMs = spanOf(given.pollInterval ?? "5s", "pollInterval");
  if (pollIntervalMs > MAX_POLL_INTERVAL_MS) throw badOption("pollInterval", "is too long; give at most 1h");
  const paramNames = params.params.map((param) => param.name);
  return {
    name,
    runtime,
    live,
    test: given.test === undefined ? undefined : testSettingsOf(given.test, live, params),
    resolver,
    data: dataOf(given.data, "data", paramNames),
    ...params,
    ...gasSettingsOf(given, runtime),
    maxPerDay: wholeOf(given.maxPerDay, "maxPerDay", 1, MAX_INT32),
    confirmations: wholeOf(given.confirmations ?? runtime.confirmations, "confirmations", 0, MAX_CONFIRMATIONS),
    ttlSeconds: ttlMs / 1000,
    maxLatenessMs: spanOf(given.maxLateness ?? "24h", "maxLateness"),
    pollIntervalMs,
    explorerUrl: given.explorerUrl === undefined ? undefined : explorerUrlOf(given.explorerUrl),
    publicRequestKeys: flagOf(given.publicRequestKeys, "publicRequestKeys"),
  };
}

/** The price for a command with this `creationTime`. */
export function gasPriceAt({ gasPrice, runtime }: PactSettings, creationTimeSeconds: number): string {
  return gasPrice ?? priceOf(runtime.minGasPrice(creationTimeSeconds), "runtime.minGasPrice");
}

/** In lower case, or undefined if it is not 64 hexadecimal digits. */
export function publicKeyIn(text: unknown): string | undefined {
  return typeof text === "string" ? /^(?:0x)?([0-9a-f]{64})$/.exec(text.trim().toLowerCase())?.[1] : undefined;
}

function nodeSettingsOf(given: Given, prefix: string, params: ParamSettings): NodeSettings {
  const address = new NodeAddress(textOf(given.node, `${prefix}node`), `${prefix}node`);
  const network = textOf(given.network, `${prefix}network`);
  if (!/^\w[\w-]{0,62}$/.test(network)) throw badOption(`${prefix}network`, "is not an id such as mainnet01 or stoa");
  const chain = textOf(Number.isInteger(given.chain) ? String(given.chain) : given.chain, `${prefix}chain`);
  if (!/^(0|[1-9]\d{0,8})$/.test(chain)) throw badOption(`${prefix}chain`, 'is not a chain\'s id such as "1"');

  const gasStation = given.gasStation !== undefined;
  if (gasStation === (given.sender !== undefined)) {
    const problem = gasStation ? "is given with gasStation; keep one" : "is missing; give it, or a gasStation";
    throw badOption(`${prefix}sender`, problem);
  }
  const payerField = `${prefix}${gasStation ? "gasStation" : "sender"}`;
  const sender = textOf(gasStation ? given.gasStation : given.sender, payerField);

  const signers = listOf(given.signers, `${prefix}signers`).map((signer, index) =>
    signerOf(signer, `${prefix}signers[${index}]`, params),
  );
  if (signers.length === 0 || signers.length > MAX_SIGNERS) {
    throw badOption(`${prefix}signers`, `has ${signers.length}; give from 1 to ${MAX_SIGNERS}`);
  }
  for (const signer of signers) {
    const first = signers.find((other) => namesSameKey(other, signer));
    if (first !== signer) throw badOption(signer.field, `has the key of ${first?.field}; join their capabilities`);
  }
  checkGasPayer(signers, gasStation, payerField);
  const code = given.code === undefined ? undefined : textOf(given.code, `${prefix}code`);
  return { address, network, chain, sender, gasStation, signers, code };
}

function testSettingsOf(options: unknown, live: NodeSettings, params: ParamSettings): NodeSettings {
  const test = nodeSettingsOf(objectOf(options, "test", NODE_KEYS), "test.", params);
  if (test.network === live.network || isMainNetwork(test.network)) {
    throw badOption("test.network", "is a live network, where a test would spend real coins; name a test network");
  }
  const shared = test.signers.find((signer) => live.signers.some((other) => namesSameKey(other, signer)));
  if (shared) throw badOption(shared.field, "has a live key; give test mode keys of its own");
  if (test.code !== undefined && live.code === undefined) {
    throw badOption("test.code", "is given with resolver, which plans both modes; leave it out");
  }
  return { ...test, code: test.code ?? live.code };
}

function signerOf(options: unknown, field: string, params: ParamSettings): SignerSettings {
  const given = objectOf(options, field, ["keyFile", "publicKey", "capabilities"]);
  if ((given.keyFile === undefined) === (given.publicKey === undefined)) {
    throw badOption(field, "needs exactly one of keyFile and publicKey");
  }
  const capabilities = capabilitiesOf(given.capabilities, `${field}.capabilities`, params);
  if (given.keyFile !== undefined) {
    return { field, keyFile: resolve(textOf(given.keyFile, `${field}.keyFile`)), capabilities };
  }
  const publicKey = publicKeyIn(given.publicKey);
  if (!publicKey) throw badOption(`${field}.publicKey`, 'is not 64 hexadecimal digits; give the key without "k:"');
  return { field, publicKey, capabilities };
}

function namesSameKey(left: SignerSettings, right: SignerSettings): boolean {
  return left.keyFile === right.keyFile && left.publicKey === right.publicKey;
}

function runtimeOf(value: unknown, network: string): ChainRuntime {
  if (typeof value !== "object" || value === null) {
    const named = value === "kadena" ? KADENA : value === "stoa" ? STOA : undefined;
    const known = runtimeOfNetwork(network);
    if (value !== undefined && !named) throw badOption("runtime", "is not known; use kadena or stoa");
    if (named && known && named !== known) throw badOption("runtime", `is not that of ${network}; leave it out`);
    const runtime = named ?? known;
    if (!runtime) throw badOption("runtime", "is missing, and the network is not a known one; use kadena or stoa");
    return runtime;
  }
  const runtime = value as ChainRuntime;
  wholeOf(runtime.blockGasLimit, "runtime.blockGasLimit", 1, MAX_INT32);
  wholeOf(runtime.transactionGasLimit, "runtime.transactionGasLimit", 1, runtime.blockGasLimit);
  wholeOf(runtime.confirmations, "runtime.confirmations", 0, MAX_CONFIRMATIONS);
  if (runtime.chains !== undefined) listOf(runtime.chains, "runtime.chains");
  if (typeof runtime.minGasPrice !== "function") throw badOption("runtime.minGasPrice", "is not a function");
  if (typeof (runtime.fetch ?? fetch) !== "function") throw badOption("runtime.fetch", "is not a function");
  return runtime;
}

function gasSettingsOf(given: Given, runtime: ChainRuntime): GasSettings {
  const { blockGasLimit, transactionGasLimit } = runtime;
  const gasCeiling = wholeOf(given.gasCeiling ?? blockGasLimit, "gasCeiling", 1, blockGasLimit);
  const gasLimit = (given.gasLimit ?? "auto") === "auto" ? "auto" : wholeOf(given.gasLimit, "gasLimit", 1, gasCeiling);
  const gasPrice = given.gasPrice === undefined ? undefined : priceOf(given.gasPrice, "gasPrice");
  const maxFee = amountOf(given.maxFee, "maxFee");
  // A floor that rises is judged by its first value, so that options which were once good never stop an executor from
  // starting. Of a host's own runtime, nothing is known about that.
  const floor = runtime === KADENA || runtime === STOA ? runtime.minGasPrice(0) : "0";
  if (gasPrice !== undefined && compareDecimals(gasPrice, floor) < 0) {
    throw badOption("gasPrice", `is below the chain's lowest, ${floor}; leave it out to pay the lowest`);
  }
  const leastFee = multiplyDecimal(gasPrice ?? floor, gasLimit === "auto" ? 1 : gasLimit);
  if (compareDecimals(leastFee, maxFee) > 0) {
    throw badOption("maxFee", `is below the gas limit times the price, ${leastFee}, so nothing could be sent`);
  }
  return {
    gasLimit,
    gasMargin: wholeOf(given.gasMargin ?? 20, "gasMargin", 0, 1000),
    gasCeiling,
    maxStepGas: wholeOf(given.maxStepGas ?? transactionGasLimit, "maxStepGas", 1, blockGasLimit),
    gasPrice,
    maxFee,
  };
}

function priceOf(value: unknown, field: string): string {
  const price = amountOf(value, field);
  if (decimalPlaces(price) <= MAX_PRICE_DECIMALS) return price;
  throw badOption(field, `has more than ${MAX_PRICE_DECIMALS} digits after the point, which a node refuses`);
}

function spanOf(value: unknown, field: string): number {
  const ms = spanMs(value as string | number, field);
  if (ms === 0) throw badOption(field, "is zero; give a span such as 30s");
  return ms;
}

function explorerUrlOf(value: unknown): string {
  const text = textOf(value, "explorerUrl").trim();
  const url = /^https?:\/\/\S+$/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url) throw badOption("explorerUrl", "is not an HTTP URL; give one such as https://example.com/tx/{requestKey}");
  if (url.username || url.password) throw badOption("explorerUrl", "has a user, which readers would see; remove it");
  if (!text.includes("{requestKey}")) throw badOption("explorerUrl", "has no {requestKey}; put it where the key goes");
  return text;
}
