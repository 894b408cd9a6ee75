// The client of one chain of one node. No method throws.
//
// Every outcome but `unknown` is something that the node has said, in its own form and about the command in question.
// All else is `unknown`: a lost connection, a timeout, a redirect, a proxy's error, an answer that is too large or
// malformed. After an unknown `send`, the node may well have the command.

import type { JsonValue } from "@bufbuild/protobuf";
import { ConnectError } from "@connectrpc/connect";
import { formatDuration } from "../../core/schedule/duration.js";
import { buildCommand, type SignedCommand, type UnsignedCommand } from "./command.js";
import {
  BadAnswer,
  type Block,
  blockHashIn,
  blockIn,
  countIn,
  type Execution,
  executionOf,
  isObject,
  memberOf,
  parseAnswer,
} from "./node-answers.js";
import { dataOf } from "./option-values.js";
import type { ChainRuntime, PactValue } from "./options.js";
import type { NodeSettings } from "./settings.js";

export type { Block, Execution };

const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_ANSWER_BYTES = 4 * 1024 * 1024;
const MAX_REASON_CHARACTERS = 1000;
const MAX_WARNINGS = 10;
/** Without this, a header comes as base64 of its binary form. */
const HEADER_AS_OBJECT = "application/json;blockheader-encoding=object";
/** How a node's refusals begin. Another 400 may be a proxy's, or a fault in the node. */
const REFUSAL = /^(One or more transactions were invalid|(Metadata v|V)alidation failed|reading JSON for transaction)/;
const NAMED_REQUEST_KEY = /(?:Transaction|hash) "?([\w-]{43})(?![\w-])/;
/** Only this wording at the very end: other refusals can quote the command's own text. */
const DUPLICATE = /: Transaction already exists on chain\s*$/;

export interface Unknown {
  readonly kind: "unknown";
  readonly reason: string;
}

/** This node did not take the command this time. It says nothing of a copy that was sent before. */
export interface Refused {
  readonly kind: "refused";
  readonly reason: string;
}

export type LocalOutcome =
  ({ readonly kind: "executed"; readonly warnings: readonly string[] } & Execution) | Refused | Unknown;

export type SendOutcome =
  /** Not a promise: a full mempool says this too, and drops the command. */
  | { readonly kind: "accepted" }
  /** It is in a block already, at some depth. */
  | { readonly kind: "duplicate" }
  | Refused
  | Unknown;

export type PollOutcome =
  | ({ readonly kind: "mined"; readonly block: Block } & Execution)
  /** Never seen, pending, not yet at the depth, or expired. */
  | { readonly kind: "absent" }
  /** This node has dropped it. Until it expires another may mine it, and one that is mined above the depth may show so. */
  | { readonly kind: "badlisted"; readonly reason: string }
  | Unknown;

export type BlockOutcome = ({ readonly kind: "block" } & Block) | Unknown;

interface Answer {
  readonly status: number;
  readonly text: string;
}

type Call = (path: string, options?: { query?: string; body?: unknown; accept?: string }) => Promise<Answer>;

export class PactNode {
  readonly #node: Pick<NodeSettings, "address" | "network" | "chain">;
  readonly #runtime: ChainRuntime;
  readonly #timeoutMs: number;
  readonly #api: string;

  /** `timeoutMs` bounds each method as a whole. */
  constructor(
    node: Pick<NodeSettings, "address" | "network" | "chain">,
    runtime: ChainRuntime,
    timeoutMs = DEFAULT_TIMEOUT_MS,
  ) {
    this.#node = node;
    this.#runtime = runtime;
    this.#timeoutMs = timeoutMs;
    this.#api = `/chain/${node.chain}/pact/api/v1`;
  }

  /** Runs a command as a block would, with the purchase of its gas, but unsigned and without keeping it. */
  preflight(command: UnsignedCommand, signal?: AbortSignal): Promise<LocalOutcome> {
    return this.#attempt(signal, (call) => this.#local(call, command, true));
  }

  /** Runs code with no signer and no payer, and keeps nothing. */
  read(code: string, data: Readonly<Record<string, PactValue>> = {}, signal?: AbortSignal): Promise<LocalOutcome> {
    return this.#attempt<LocalOutcome>(signal, async (call) => {
      let checked: Record<string, PactValue>;
      try {
        checked = dataOf(data, "data", []);
      } catch (error) {
        return { kind: "refused", reason: ConnectError.from(error).rawMessage };
      }
      const creationTime = Math.floor(Date.now() / 1000) - 60;
      const command = buildCommand({
        network: this.#node.network,
        chain: this.#node.chain,
        sender: "",
        code,
        data: checked,
        params: {},
        signers: [],
        gasLimit: this.#runtime.transactionGasLimit,
        gasPrice: this.#runtime.minGasPrice(creationTime),
        creationTime,
        ttlSeconds: 600,
        nonce: "read",
      });
      return this.#local(call, command, false);
    });
  }

  send({ cmd, hash, sigs }: SignedCommand, signal?: AbortSignal): Promise<SendOutcome> {
    return this.#attempt<SendOutcome>(signal, async (call) => {
      const answer = await call(`${this.#api}/send`, { body: { cmds: [{ cmd, hash, sigs }] } });
      const refusal = this.#refusalIn(answer, hash);
      if (refusal) return DUPLICATE.test(answer.text) ? { kind: "duplicate" } : refusal;
      const keys = memberOf(this.#jsonOf(answer), "requestKeys");
      if (Array.isArray(keys) && keys.length === 1 && keys[0] === hash) return { kind: "accepted" };
      throw new BadAnswer("the node did not answer with the command's request key");
    });
  }

  /** `mined` means that at least `depth` blocks follow the command's. */
  poll(requestKey: string, depth: number, signal?: AbortSignal): Promise<PollOutcome> {
    return this.#attempt<PollOutcome>(signal, async (call) => {
      const request = { query: `confirmationDepth=${depth}`, body: { requestKeys: [requestKey] } };
      const results = this.#jsonOf(await call(`${this.#api}/poll`, request));
      // Absence can end in "expired", so only the node's own way to say it counts, which is an empty object.
      if (isObject(results) && Object.keys(results).length === 0) return { kind: "absent" };
      const result = memberOf(results, requestKey);
      if (result === undefined) throw new BadAnswer("the node's answer is not about this request key");
      const execution = executionOf(result, requestKey, this.#clean);
      const place = memberOf(result, "metaData") ?? undefined;
      if (place === undefined && execution.reason?.includes("badlisted")) {
        return { kind: "badlisted", reason: execution.reason };
      }
      return { kind: "mined", block: blockIn(place, "blockHeight", "blockHash", "blockTime"), ...execution };
    });
  }

  /**
   * The block `depth` below the chain's newest. A command has expired if this block's time has reached its
   * `expiresAtMs` and a poll that is made afterwards finds it absent.
   */
  confirmedBlock(depth: number, signal?: AbortSignal): Promise<BlockOutcome> {
    return this.#attempt<BlockOutcome>(signal, async (call) => {
      const { chain } = this.#node;
      const newest = memberOf(memberOf(this.#jsonOf(await call("/cut")), "hashes"), chain);
      const top = countIn(newest, "height");
      // A query by height would list orphaned blocks too, so this follows the parents.
      for (let height = top, hash = blockHashIn(newest, "hash"); ; height--) {
        const header = this.#jsonOf(await call(`/chain/${chain}/header/${hash}`, { accept: HEADER_AS_OBJECT }));
        const block = blockIn(header, "height", "hash", "creationTime");
        if (block.hash !== hash || block.height !== height) throw new BadAnswer("the node answered with another block");
        if (height <= top - depth || height === 0) return { kind: "block", ...block };
        hash = blockHashIn(header, "parent");
      }
    });
  }

  /** Any block of this height, which may be an orphan. A compacted node has no old ones. */
  blockAt(height: number, signal?: AbortSignal): Promise<BlockOutcome | { readonly kind: "absent" }> {
    return this.#attempt<BlockOutcome | { kind: "absent" }>(signal, async (call) => {
      const request = { query: `minheight=${height}&maxheight=${height}&limit=1`, accept: HEADER_AS_OBJECT };
      const items = memberOf(this.#jsonOf(await call(`/chain/${this.#node.chain}/header`, request)), "items");
      if (!Array.isArray(items)) throw new BadAnswer("the node's answer has no valid items");
      if (items.length === 0) return { kind: "absent" };
      const block = blockIn(items[0], "height", "hash", "creationTime");
      if (block.height !== height) throw new BadAnswer("the node answered with another block");
      return { kind: "block", ...block };
    });
  }

  async #local(call: Call, { cmd, hash }: UnsignedCommand, preflight: boolean): Promise<LocalOutcome> {
    const query = `preflight=${preflight}&signatureVerification=false`;
    const answer = await call(`${this.#api}/local`, { query, body: { cmd, hash, sigs: [] } });
    const refusal = this.#refusalIn(answer, hash);
    if (refusal) return refusal;
    const json = this.#jsonOf(answer);
    // A node that ran out of time says so in a bare string. It may do better when it is less busy.
    if (typeof json === "string") throw new BadAnswer(`the node answered: ${this.#clean(json)}`);
    const wrapped = memberOf(json, "preflightResult");
    const execution = executionOf(wrapped ?? json, hash, this.#clean);
    // Only a failure to parse comes unwrapped. A success that does so has not bought its gas.
    if (preflight && wrapped === undefined && execution.succeeded) throw new BadAnswer("the node made no pre-flight");
    const listed = memberOf(json, "preflightWarnings");
    const warnings = Array.isArray(listed) ? listed.filter((warning) => typeof warning === "string") : [];
    return { kind: "executed", warnings: warnings.slice(0, MAX_WARNINGS).map(this.#clean), ...execution };
  }

  #refusalIn({ status, text }: Answer, hash: string): Refused | undefined {
    if (status !== 400 || !REFUSAL.test(text)) return undefined;
    const named = NAMED_REQUEST_KEY.exec(text)?.[1] ?? hash;
    if (named !== hash) throw new BadAnswer("the node answered for another request key");
    return { kind: "refused", reason: this.#clean(text) };
  }

  #jsonOf({ status, text }: Answer): JsonValue {
    if (status === 200) return parseAnswer(text);
    const said = status >= 300 && status < 400 ? "a redirect, which is not followed" : this.#clean(text);
    const { network, chain } = this.#node;
    const hint = status === 404 ? `; check its URL, and that it serves chain ${chain} of ${network}` : "";
    throw new BadAnswer(`the node answered ${status}${said && `: ${said}`}${hint}`);
  }

  /** One short line without credentials, which a terminal can show. */
  readonly #clean = (text: string): string => {
    const line = this.#node.address
      .mask(text)
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim();
    return (line.length > MAX_REASON_CHARACTERS ? `${line.slice(0, MAX_REASON_CHARACTERS)}…` : line).toWellFormed();
  };

  async #attempt<T>(signal: AbortSignal | undefined, work: (call: Call) => Promise<T>): Promise<T | Unknown> {
    const controller = new AbortController();
    const stop = (why: string): void => controller.abort(new BadAnswer(why));
    const onAbort = (): void => stop("the call to the node was stopped");
    // A host's own fetch may ignore the signal, so the work is raced against it.
    const stopped = new Promise<never>((_, reject) => {
      controller.signal.addEventListener("abort", () => reject(controller.signal.reason));
    });
    const timer = setTimeout(stop, this.#timeoutMs, `the node did not answer in ${formatDuration(this.#timeoutMs)}`);
    signal?.addEventListener("abort", onAbort);
    if (signal?.aborted) onAbort();
    try {
      return await Promise.race([stopped, work((path, options) => this.#call(path, controller.signal, options))]);
    } catch (error) {
      return { kind: "unknown", reason: error instanceof BadAnswer ? error.message : failureText(error) };
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", onAbort);
    }
  }

  async #call(path: string, signal: AbortSignal, options: Parameters<Call>[1] = {}): Promise<Answer> {
    signal.throwIfAborted();
    const { query = "", body, accept = "application/json" } = options;
    const { address, network } = this.#node;
    const response = await (this.#runtime.fetch ?? fetch)(address.urlOf(`/chainweb/0.0/${network}${path}`, query), {
      method: body === undefined ? "GET" : "POST",
      headers: { accept, ...(body !== undefined && { "content-type": "application/json" }), ...address.headers() },
      body: body === undefined ? undefined : JSON.stringify(body),
      redirect: "manual",
      signal,
    });
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    for await (const chunk of response.body ?? []) {
      signal.throwIfAborted();
      bytes += chunk.length;
      if (bytes > MAX_ANSWER_BYTES) throw new BadAnswer("the node's answer is larger than 4 MiB");
      chunks.push(chunk);
    }
    return { status: response.status, text: new TextDecoder().decode(Buffer.concat(chunks)) };
  }
}

/** Only the error's code is told, since its message may hold the URL. */
function failureText(error: unknown): string {
  const { code, cause } = (error ?? {}) as { code?: unknown; cause?: { code?: unknown } };
  const known = [cause?.code, code].find((text) => typeof text === "string" && /^[A-Z][A-Z0-9_]{1,50}$/.test(text));
  return `the call to the node failed${known ? ` (${known})` : ""}`;
}
