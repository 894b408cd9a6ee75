// A strict stand-in for one chain of a Chainweb node, on loopback, for trying and testing Pact targets. It follows the
// source of chainweb-node 3.2, keeps everything in memory, and shares no code with the executor that it judges.
//
//   node examples/pact/stand-in.mjs --fund k:PUBLIC_KEY=1000 --fund landlord=0
//
// While it runs, `GET /accounts` gives the balances, and `POST /fund` with `{"account": …, "amount": "…"}` adds to one.

import { once } from "node:events";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { Chain, hashOf, readCommand } from "./chain.mjs";

const HUGE_MIB = 64;
const GATEWAY_TIMEOUT = { status: 504, body: "<html><body><h1>504 Gateway Time-out</h1></body></html>" };
const NOT_FOUND = { status: 404, body: "" };
const ok = (json) => ({ status: 200, json });
const refused = (body) => ({ status: 400, body });

/**
 * A call is `{name, requestKeys, commands, body, query}`, where the name is `local`, `send`, `poll`, `listen`, `cut` or
 * `header`. It can meet one of these faults, or a made-up answer: `{status, body}` or `{status, json}`.
 *
 * | Fault | Is the call carried out? | Answer |
 * |---|---|---|
 * | `504` | no | 504 |
 * | `504-after` | yes | 504 |
 * | `lose` | yes | The connection is cut. |
 * | `drop` | A `send` is checked, and then forgotten. | The usual one |
 * | `badlist` | A `send` is checked, and then badlisted. | The usual one |
 * | `timeout` | no | The bare string of a `local` that took too long |
 * | `stall` | no | None, ever |
 * | `huge`, `endless` | yes | 200, with 64 MiB of JSON or with no end |
 */
const FAULTS = ["504", "504-after", "lose", "drop", "badlist", "timeout", "stall", "huge", "endless"];

/** Beside `block`, it emits `call` when one arrives and `answer` when it has been answered. */
class StandIn extends Chain {
  /** Every call, oldest first, with its `fault` and its `answer`. */
  calls = [];
  /** Every command that was ever posted to `send`, repeats included, whatever became of it. */
  sent = [];
  /** Awaited before a call is carried out. It may return a fault. */
  beforeCall = (_call) => undefined;
  /** Awaited after a call is carried out, and before its answer leaves. */
  beforeAnswer = (_call) => undefined;
  #faults = [];
  #server = createServer((request, response) => this.#serve(request, response));
  #miner;
  #listenMs;

  async start({ port = 0, mineEveryMs, listenMs = 180_000 }) {
    await once(this.#server.listen(port, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
    this.#listenMs = listenMs;
    this.setMaxListeners(0);
    this.mineEvery(mineEveryMs);
    return this;
  }

  /** Without an interval, blocks come only from `mine()`. */
  mineEvery(ms) {
    clearInterval(this.#miner);
    if (ms) this.#miner = setInterval(() => this.mine(), ms);
  }

  /** The next calls of this name meet the fault. */
  fail(name, fault, times = 1) {
    if (typeof fault === "string" && !FAULTS.includes(fault)) throw new Error(`There is no fault named ${fault}.`);
    this.#faults.push({ name, fault, times });
  }

  /** Forgets the faults that no call has met yet. */
  heal() {
    this.#faults = [];
  }

  /** Resolves to the next call of this name, once it has been answered. */
  answered(name) {
    return new Promise((resolve) => {
      const listener = (call) => {
        if (call.name !== name) return;
        this.off("answer", listener);
        resolve(call);
      };
      this.on("answer", listener);
    });
  }

  async close() {
    this.mineEvery(undefined);
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#server.closeAllConnections();
    await closed;
  }

  async #serve(request, response) {
    const body = await text(request).catch(() => undefined);
    // The caller went away in the middle of its request.
    if (body === undefined) return;
    const call = this.#read(request, body);
    if (!call.name) return reply(response, call.answer);
    this.calls.push(call);
    if (call.name === "send") this.sent.push(...call.commands);
    this.emit("call", call);
    call.fault = (await this.beforeCall(call)) ?? this.#nextFault(call.name);
    const { fault } = call;
    if (fault === "stall") return;
    if (fault === "504") call.answer = GATEWAY_TIMEOUT;
    else if (fault === "timeout") call.answer = ok("Transaction timed out");
    else if (typeof fault === "object") call.answer = fault;
    else call.answer ??= await this.#carryOut(call, request, response);
    await this.beforeAnswer(call);
    if (fault === "lose") response.destroy();
    else if (fault === "huge" || fault === "endless") flood(response, fault === "huge" ? HUGE_MIB : Infinity);
    else reply(response, fault === "504-after" ? GATEWAY_TIMEOUT : call.answer);
    this.emit("answer", call);
  }

  #nextFault(name) {
    const next = this.#faults.find((each) => each.name === name && each.times > 0);
    if (next) next.times--;
    return next?.fault;
  }

  /** A request as a call. It has its answer already if it is malformed, and no name if it is not one of a node's. */
  #read({ method, url, headers }, body) {
    const call = { commands: [], requestKeys: [] };
    try {
      const { pathname, searchParams } = new URL(url, this.url);
      const route = `${method} ${pathname}`
        .replace(` /chainweb/0.0/${this.network}/`, " NETWORK/")
        .replace(` NETWORK/chain/${this.chain}/`, " CHAIN/");
      call.query = Object.fromEntries(searchParams);
      call.name = /^POST CHAIN\/pact\/api\/v1\/(local|send|poll|listen)$/.exec(route)?.[1];
      if (route === "GET NETWORK/cut") call.name = "cut";
      if (/^(GET CHAIN\/header(\/[\w-]{43})?|POST CHAIN\/header\/branch)$/.test(route)) call.name = "header";
      if (!call.name) return { answer: this.#administer(route, body) };
      if (method === "GET") return Object.assign(call, { blockHash: /header\/(.+)/.exec(route)?.[1] });
      if (!headers["content-type"]?.startsWith("application/json")) return { answer: { status: 415, body: "" } };

      call.body = JSON.parse(body);
      if (call.name === "header") return Object.assign(call, { upper: [...call.body.upper] });
      if (call.name === "local") call.commands = [readCommand(call.body)];
      if (call.name === "send") call.commands = call.body.cmds.map(readCommand);
      call.requestKeys = call.commands.map(({ requestKey }) => requestKey);
      if (call.name === "poll") call.requestKeys = [...call.body.requestKeys];
      if (call.name === "listen") call.requestKeys = [call.body.listen];
      if (call.requestKeys.length === 0) throw new Error("unexpected empty list");
      if (!call.requestKeys.every((key) => /^[\w-]{43}$/.test(key))) throw new Error("a hash has the wrong length");
    } catch (error) {
      call.answer = refused(`Error in $: ${error.message}`);
    }
    return call;
  }

  #administer(route, body) {
    if (route === "POST /fund") {
      const { account, amount, ...guard } = JSON.parse(body);
      if (typeof account !== "string") return refused("Give an account and an amount.");
      this.fund(account, amount, guard);
    } else if (route !== "GET /accounts") {
      return NOT_FOUND;
    }
    return ok(Object.fromEntries([...this.tip.accounts.keys()].map((name) => [name, this.balance(name)])));
  }

  #carryOut(call, request, response) {
    switch (call.name) {
      case "local":
        return this.#local(call);
      case "send":
        return this.#send(call);
      case "poll": {
        const depth = call.query.confirmationDepth ?? "0";
        if (!/^\d+$/.test(depth)) return refused("Error parsing query parameter confirmationDepth");
        return ok(Object.fromEntries(call.requestKeys.map((key) => [key, this.lookUp(key, Number(depth))])));
      }
      case "listen":
        return this.#listen(call.requestKeys[0], response);
      case "cut": {
        const { height, hash } = this.tip;
        return ok({
          hashes: { [this.chain]: { height, hash } },
          height,
          instance: this.network,
          id: hash,
          origin: null,
        });
      }
      default:
        return this.#header(call, /blockheader-encoding=object/.test(request.headers.accept));
    }
  }

  #local({ commands: [command], query }) {
    const preflight = query.preflight === "true";
    const verifies = query.signatureVerification !== "false";
    if (hashOf(command.cmd) !== command.requestKey)
      return refused("Validation failed: Hash does not match the payload");
    const problems = this.metadataProblems(command, verifies).filter((each) => preflight || /signatures/.test(each));
    if (problems.length > 0) return refused(`Metadata validation failed: ${JSON.stringify(problems)}`);
    return ok(this.local(command, preflight));
  }

  #send({ commands, requestKeys, fault }) {
    const errors = commands.flatMap((command, index) => {
      const reason = this.refusal(command);
      return reason ? [`Transaction "${command.requestKey}" at index ${index} failed with: ${reason}`] : [];
    });
    if (errors.length > 0) return refused(`One or more transactions were invalid: ${errors.join(", ")}`);
    for (const command of commands) {
      if (fault === "badlist") this.badlist(command.requestKey);
      else if (fault !== "drop") this.mempool.set(command.requestKey, command);
    }
    return ok({ requestKeys });
  }

  async #listen(requestKey, response) {
    const waiting = new AbortController();
    const timer = setTimeout(() => waiting.abort(), this.#listenMs);
    response.once("close", () => waiting.abort());
    try {
      while (!this.lookUp(requestKey)) await once(this, "block", { signal: waiting.signal });
      return ok(this.lookUp(requestKey));
    } catch {
      return { status: 504, body: "" };
    } finally {
      clearTimeout(timer);
    }
  }

  /** One header, a branch from its newest block down, or a range of heights, which includes orphans. */
  #header({ blockHash, upper, query }, asObject) {
    const encode = (block) => (asObject ? this.#headerObject(block) : headerBytes(block));
    const unknown = (upper ?? [blockHash]).find((hash) => hash !== undefined && !this.headers.has(hash));
    if (unknown) return { status: 404, json: { reason: "key not found", key: unknown } };
    if (blockHash) return ok(encode(this.headers.get(blockHash)));
    const blocks = upper ? [] : [...this.headers.values()].sort((a, b) => a.height - b.height);
    for (let block = this.headers.get(upper?.[0]); block; block = block.height && this.headers.get(block.parent)) {
      blocks.push(block);
    }
    const { minheight = 0, maxheight = Infinity, limit = 360 } = query;
    const inRange = blocks.filter(({ height }) => height >= Number(minheight) && height <= Number(maxheight));
    const items = inRange.slice(0, Number(limit)).map(encode);
    const next = inRange[items.length];
    return ok({ items, limit: items.length, next: next ? `inclusive:${next.hash}` : null });
  }

  #headerObject({ height, hash, parent, timeMs }) {
    return {
      height,
      hash,
      parent,
      creationTime: timeMs * 1000,
      chainId: Number(this.chain),
      chainwebVersion: this.network,
    };
  }
}

/** A header as a caller gets it who does not ask for an object. The fields that the stand-in lacks are zero. */
function headerBytes({ height, hash, parent, timeMs }) {
  const bytes = Buffer.alloc(318);
  bytes.writeBigUInt64LE(BigInt(Math.round(timeMs * 1000)), 8);
  bytes.write(parent, 16, "base64url");
  bytes.writeBigUInt64LE(BigInt(height), 258);
  bytes.write(hash, 286, "base64url");
  return bytes.toString("base64url");
}

function reply(response, { status, json, body, headers }) {
  const type = json === undefined ? "text/plain" : "application/json";
  response.writeHead(status, { "content-type": `${type};charset=utf-8`, ...headers }).end(body ?? JSON.stringify(json));
}

function flood(response, mib) {
  function* chunks() {
    const filling = Buffer.alloc(1024 * 1024, "x");
    yield '{"filling":"';
    for (let written = 0; written < mib; written++) yield filling;
    yield '"}';
  }
  Readable.from(chunks()).pipe(response.writeHead(200, { "content-type": "application/json" }));
}

/**
 * Options, with their defaults: `port` (any), `network` ("testnet06"), `chain` ("1"), `mineEveryMs` (only on demand), `now`
 * (`Date.now`), `blockGasLimit` (180,000), `transactionGasLimit` (150,000), `minGasPrice` ("0.00000001") and `listenMs` (180 s).
 */
export const startStandIn = (options = {}) => new StandIn(options).start(options);

async function main() {
  const { values } = parseArgs({
    options: {
      port: { type: "string", default: "1848" },
      network: { type: "string" },
      chain: { type: "string" },
      fund: { type: "string", multiple: true, default: [] },
    },
  });
  const node = await startStandIn({ ...values, port: Number(values.port), mineEveryMs: 1000 });
  for (const funding of values.fund) {
    const [, account, amount] = /^(.+)=(\d[\d.]*)$/.exec(funding) ?? [];
    if (!account) throw new Error(`--fund takes ACCOUNT=AMOUNT, not ${funding}`);
    node.fund(account, amount);
  }
  node.on("block", ({ height, transactions }) => {
    for (const { result } of transactions) console.log(`block ${height}: ${result.reqKey} ${result.result.status}`);
  });
  console.log(`The stand-in for chain ${node.chain} of ${node.network} listens on ${node.url}, and mines each second.`);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await main().catch((error) => {
    console.error(`${error.message}\nFlags: --port N, --network ID, --chain ID, --fund ACCOUNT=AMOUNT (repeatable)`);
    process.exit(2);
  });
}
