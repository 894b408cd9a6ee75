// The result of a Pact target's fire, as the executor writes it and as the command and the screens read it.

import type { JsonValue } from "@bufbuild/protobuf";

/**
 * - `succeeded`, `failed`: mined, at the target's depth. A failure has burnt its whole gas limit.
 * - `expired`, `rejected`: sent, and certain never to be mined.
 * - `pending`: stored, and still followed.
 * - `refused`: never signed, as after a failed pre-flight or over a limit.
 * - `simulated`: pre-flighted with success, and not meant to be sent.
 */
export type PactStatus = "succeeded" | "failed" | "expired" | "rejected" | "pending" | "refused" | "simulated";

export interface PactTransactionResult {
  readonly status: PactStatus;
  /** The name of its step, in a resolver's plan. */
  readonly step?: string;
  /** Absent unless a command was stored. */
  readonly requestKey?: string;
  readonly network: string;
  readonly chain: string;
  /** What it used or, before it is mined, what its pre-flight used. */
  readonly gas?: number;
  readonly gasLimit?: number;
  readonly gasPrice?: string;
  /** Gas times price, as an exact decimal. */
  readonly fee?: string;
  readonly block?: { readonly height: number; readonly hash: string; readonly time?: string };
  /** What the code returned. */
  readonly data?: JsonValue;
  readonly events?: readonly JsonValue[];
  readonly continuation?: JsonValue;
  /** The node's reason, or the executor's. */
  readonly reason?: string;
  /** It was refused for its age, so that recovering the fire is not enough to have it sent. */
  readonly needsOrder?: boolean;
  /** The data, events or continuation were too large to keep with the fire. */
  readonly truncated?: boolean;
}

export interface PactResult {
  /** That of the last transaction. */
  readonly status: PactStatus;
  readonly mode: "live" | "test";
  /** That of the last transaction that has one. */
  readonly requestKey?: string;
  /** Oldest first: each step of a plan, and each command that a person ordered after a failure. */
  readonly transactions: readonly PactTransactionResult[];
}
