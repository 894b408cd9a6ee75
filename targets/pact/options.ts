// What an operator says of a Pact target, and the seams that a host program can fill. Amounts are exact decimals, as
// text, and spans are text such as "24h" or milliseconds.

import type { JsonValue } from "@bufbuild/protobuf";
import type { PactTransactionResult } from "../../core/pact/result.js";

/** A value as Pact reads it. A bare number would be a decimal, so there are none. */
export type PactValue =
  | string
  | boolean
  | { readonly int: string | number }
  | { readonly decimal: string }
  | { readonly time: string }
  | readonly PactValue[]
  | { readonly [key: string]: PactValue };

/** `{param: NAME}` stands for a parameter's value, and `{gas: "limit"}` and `{gas: "price"}` for the command's. */
export type CapabilityArgument = PactValue | { readonly param: string } | { readonly gas: "limit" | "price" };

export interface Capability {
  readonly name: string;
  readonly args?: readonly CapabilityArgument[] | undefined;
}

export interface SignerOptions {
  /** The Ed25519 seed in hexadecimal, or the YAML that Pact's tools write. Only its owner may be able to read it. */
  readonly keyFile?: string | undefined;
  /** In place of `keyFile`: a key that the executor's `KeyResolver` holds. */
  readonly publicKey?: string | undefined;
  /** Never empty, since an empty list signs for everything. */
  readonly capabilities: readonly Capability[];
}

export interface ParamOptions {
  readonly type: "string" | "integer" | "decimal" | "bool" | "time";
  readonly description?: string | undefined;
  readonly oneOf?: readonly string[] | undefined;
  readonly min?: string | undefined;
  readonly max?: string | undefined;
  /** The greatest sum over a UTC day. */
  readonly maxPerDay?: string | undefined;
  /** Of a string. Default: 256. */
  readonly maxLength?: number | undefined;
  /** Of a decimal. Default: 12. */
  readonly maxDecimals?: number | undefined;
  readonly default?: string | undefined;
  /** Lets a capability use this parameter although it has no limits. */
  readonly any?: boolean | undefined;
}

/** Where transactions go, and who signs and pays there. */
export interface NodeOptions {
  /** The node's URL. There is no default. */
  readonly node: string;
  readonly network: string;
  readonly chain: string;
  /** The account that pays for gas, for which a signer has `coin.GAS`. Give this or `gasStation`. */
  readonly sender?: string | undefined;
  /** The account of a gas station, for which exactly one capability is a `GAS_PAYER`. */
  readonly gasStation?: string | undefined;
  readonly signers: readonly SignerOptions[];
}

export interface PactTargetOptions extends NodeOptions {
  /** Default: that of the network, if it is StoaChain's or Kadena's. */
  readonly runtime?: "kadena" | "stoa" | ChainRuntime | undefined;
  /** Give this or `resolver`. */
  readonly code?: string | undefined;
  /** The name of one of the executor's resolvers. */
  readonly resolver?: string | undefined;
  /** Fixed transaction data, such as a keyset. */
  readonly data?: Readonly<Record<string, PactValue>> | undefined;
  readonly params?: Readonly<Record<string, ParamOptions>> | undefined;
  /** Default: "auto", which is the pre-flight's gas and the margin. */
  readonly gasLimit?: number | "auto" | undefined;
  /** In percent. Default: 20. */
  readonly gasMargin?: number | undefined;
  /** The most that automatic gas may come to. Default: the chain's block limit. */
  readonly gasCeiling?: number | undefined;
  /** The most gas for one step of a resolver's plan. Default: the default limit of the chain's nodes. */
  readonly maxStepGas?: number | undefined;
  /** Default: the chain's lowest at the time. */
  readonly gasPrice?: string | undefined;
  /** The most that one transaction's gas limit may cost. */
  readonly maxFee: string;
  /** The most transactions in a UTC day. */
  readonly maxPerDay: number;
  /** Default: a depth that is safe on the chain. */
  readonly confirmations?: number | undefined;
  /** How long a command can be mined. At most 48h. Default: "1h". */
  readonly ttl?: string | number | undefined;
  /** Default: "24h". */
  readonly maxLateness?: string | number | undefined;
  /** Between polls. Default: "5s". */
  readonly pollInterval?: string | number | undefined;
  /** For jobs in test mode. Without it they only pre-flight. */
  readonly test?: (NodeOptions & { readonly code?: string | undefined }) | undefined;
  /** A link to a live transaction, with `{requestKey}` in it. */
  readonly explorerUrl?: string | undefined;
  /** Show request keys to callers without a token. Default: false. */
  readonly publicRequestKeys?: boolean | undefined;
}

/** Holds keys elsewhere, as in a vault. */
export interface KeyResolver {
  /** In hexadecimal. */
  listPublicKeys(): Promise<readonly string[]> | readonly string[];
  /** The 64 bytes of the Ed25519 signature of a command's 32-byte hash. */
  sign(publicKey: string, hash: Uint8Array): Promise<Uint8Array> | Uint8Array;
}

/** What differs from one Pact chain to another. */
export interface ChainRuntime {
  readonly blockGasLimit: number;
  /** The most gas that its nodes accept for one transaction, by default. */
  readonly transactionGasLimit: number;
  /** A depth at which a result is safe from a reorganisation. */
  readonly confirmations: number;
  /** Absent: any. */
  readonly chains?: readonly string[] | undefined;
  /** For a command with this `creationTime`. */
  minGasPrice(creationTimeSeconds: number): string;
  /** Carries the calls to the node. Default: the global `fetch`. */
  readonly fetch?: typeof fetch | undefined;
}

/** One transaction of a resolver's plan. */
export interface PlannedStep {
  /** Distinct within the plan. */
  readonly name: string;
  readonly code: string;
  /** Beside the target's data and parameters, none of which it may replace. */
  readonly data?: Readonly<Record<string, PactValue>> | undefined;
  /** By public key, for signers of the target. They replace that signer's capabilities, and are never empty. */
  readonly capabilities?: Readonly<Record<string, readonly Capability[]>> | undefined;
}

export interface ResolverContext {
  readonly idempotencyKey: string;
  readonly scheduledAt: Date;
  readonly mode: "live" | "test";
  readonly dryRun: boolean;
  /** Checked against their types and limits. */
  readonly params: Readonly<Record<string, PactValue>>;
  /** Runs code on the node without keeping it, and gives what it returns. */
  read(code: string, data?: Readonly<Record<string, PactValue>>): Promise<JsonValue>;
  readonly signal: AbortSignal;
}

/** Turns a fire into the transactions to send, in order. None means that there is nothing to do. */
export type Resolver = (context: ResolverContext) => Promise<readonly PlannedStep[]> | readonly PlannedStep[];

export type AuditEvent = {
  readonly idempotencyKey: string;
  readonly target: string;
  readonly mode: "live" | "test";
} /** The command `cmd` has been signed, and is sent once the hook has returned. */ & (
  | { readonly type: "signed"; readonly requestKey: string; readonly step: string | undefined; readonly cmd: string }
  /** A transaction has ended, or was refused. */
  | { readonly type: "outcome"; readonly transaction: PactTransactionResult }
);

/** Hears of each event at least once: if it throws, or takes over 30 s, it is called again. */
export type AuditHook = (event: AuditEvent) => unknown;
