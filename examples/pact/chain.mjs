// One chain of the stand-in node: its mempool, its blocks and the checks that a command must pass.
//
// Each block keeps the accounts as they are after it, so a reorganisation only has to take blocks off the end. The checks
// of `send` come in chainweb-node's order, which matters: a mined command that has expired is refused as expired.

import { createPublicKey, randomBytes, verify } from "node:crypto";
import { EventEmitter } from "node:events";
import { blake2b } from "@noble/hashes/blake2.js";
import { decimal, parseCode, parseValues, Transaction, transferEvent, units } from "./coin.mjs";

const MAX_TTL_SECONDS = 172_800;
const MAX_SIGNATURES = 100;
const CLOCK_LEAD_SECONDS = 10;
const PARENT_LEAD_SECONDS = 95;
/** A new chain has a past, so that any usual confirmation depth finds a block. */
const FIRST_BLOCKS = 32;
const BLOCK_MS = 30_000;
const BADLISTED = "Transaction is badlisted because it previously failed to validate.";
const EXPIRED = "Transaction time-to-live is expired";
const IN_FUTURE = "Transaction creation time too far in the future";

export const hashOf = (text) => Buffer.from(blake2b(Buffer.from(text), { dkLen: 32 })).toString("base64url");

/** The message of what `action` throws, if it does. */
function thrown(action) {
  try {
    action();
  } catch (error) {
    return error.message;
  }
}

/** Decodes `{cmd, hash, sigs}`, and throws if a field is missing or of another type. */
export function readCommand({ cmd, hash, sigs }) {
  const plain = JSON.parse(cmd);
  const { payload, signers, meta } = parseValues(cmd);
  const expected = {
    hash: typeof hash === "string",
    sigs: Array.isArray(sigs) && sigs.every((each) => typeof each?.sig === "string"),
    nonce: typeof plain.nonce === "string",
    code: typeof payload?.exec?.code === "string",
    signers: Array.isArray(signers) && signers.every((each) => typeof each?.pubKey === "string"),
    chainId: typeof meta?.chainId === "string",
    sender: typeof meta?.sender === "string",
    gasPrice: typeof plain.meta?.gasPrice === "number",
    gasLimit: Number.isInteger(plain.meta?.gasLimit),
    ttl: Number.isInteger(plain.meta?.ttl),
    creationTime: Number.isInteger(plain.meta?.creationTime),
  };
  for (const [field, holds] of Object.entries(expected)) if (!holds) throw new Error(`missing or invalid ${field}`);
  const scoped = signers.map((signer) => ({ ...signer, clist: signer.clist ?? [] }));
  if (!scoped.every(({ clist }) => clist.every(({ name, args }) => name.includes(".") && Array.isArray(args)))) {
    throw new Error("a capability needs a qualified name and args");
  }
  return {
    ...plain.meta,
    gasPrice: meta.gasPrice.decimal,
    requestKey: hash,
    cmd,
    sigs,
    nonce: plain.nonce,
    networkId: plain.networkId,
    code: payload.exec.code,
    data: payload.exec.data ?? {},
    signers: scoped,
  };
}

function signatureProblem({ requestKey, signers, sigs }) {
  if (signers.length !== sigs.length) return "The number of signers and signatures do not match.";
  const position = signers.findIndex(({ pubKey, scheme = "ED25519" }, index) => {
    const { sig } = sigs[index];
    if (scheme !== "ED25519" || !/^[0-9a-f]{64}$/i.test(pubKey) || !/^[0-9a-f]{128}$/i.test(sig)) return true;
    const x = Buffer.from(pubKey, "hex").toString("base64url");
    const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
    return !verify(null, Buffer.from(requestKey, "base64url"), key, Buffer.from(sig, "hex"));
  });
  return position < 0 ? undefined : `The signature at position ${position} is invalid.`;
}

const failure = (message, type = "TxFailure") => ({
  status: "failure",
  error: { type, message, info: "", callStack: [] },
});

const commandResult = (reqKey, result, fields) => ({
  reqKey,
  txId: null,
  result,
  gas: 0,
  logs: null,
  metaData: null,
  continuation: null,
  events: [],
  ...fields,
});

/** Emits `block` with each new block. */
export class Chain extends EventEmitter {
  /** The winning fork, by height. */
  blocks = [];
  /** By hash, with those that a reorganisation has orphaned. */
  headers = new Map();
  /** The pending commands, by request key. */
  mempool = new Map();
  /** Each `{command, result, block}` that was ever mined, on any fork. */
  mined = [];
  #onChain = new Map();
  #badlist = new Set();
  #functions = new Map();
  #clock;
  #offsetMs = 0;

  constructor({
    network = "testnet06",
    chain = "1",
    blockGasLimit = 180_000,
    transactionGasLimit = 150_000,
    minGasPrice = "0.00000001",
    now = Date.now,
  }) {
    super();
    Object.assign(this, { network, chain, blockGasLimit, transactionGasLimit, minGasPrice });
    this.#clock = now;
    for (let age = FIRST_BLOCKS - 1; age >= 0; age--) this.#append(new Map(), [], this.now() - age * BLOCK_MS);
  }

  get tip() {
    return this.blocks.at(-1);
  }

  now() {
    return this.#clock() + this.#offsetMs;
  }

  /** Moves the node's clock. Only a block that is mined afterwards has the new time. */
  advance(ms) {
    this.#offsetMs += ms;
  }

  /**
   * Creates an account or adds to it, on every fork. A `k:` account is guarded by the key in its name, another by `key`.
   * A gas station pays for any command with one `GAS_PAYER`.
   */
  fund(name, amount, { key = /^k:(.+)/.exec(name)?.[1], gasStation = false } = {}) {
    const added = units(amount);
    for (const accounts of new Set(this.blocks.map((block) => block.accounts))) {
      const account = accounts.get(name) ?? { key, gasStation, balance: 0n };
      accounts.set(name, { ...account, balance: account.balance + added });
    }
  }

  /** As exact text, such as "25.5" or "3.0". */
  balance(name) {
    const account = this.tip.accounts.get(name);
    return account && decimal(account.balance);
  }

  /**
   * Gives code a function. `body(transaction, ...args)` returns its value or throws its failure. It may read
   * `transaction.data`, add to `.gas` and `.events`, set `.continuation` and call `.transfer`. `.mining` is true in a block.
   */
  define(name, body) {
    this.#functions.set(name, body);
  }

  /** The `{command, result, block}` of each transaction on the winning fork. */
  transactions() {
    return [...this.#onChain.values()];
  }

  badlist(requestKey) {
    this.mempool.delete(requestKey);
    this.#badlist.add(requestKey);
  }

  /** Why `send` refuses a command, if it does. */
  refusal(command) {
    const { requestKey, gasLimit, gasPrice, creationTime, ttl } = command;
    const nowSeconds = this.now() / 1000;
    if (gasLimit > this.transactionGasLimit) {
      return `Transaction gas limit exceeds block gas limit (${this.transactionGasLimit})`;
    }
    if (thrown(() => units(gasPrice)))
      return "insert error: the gas price must be rounded to at most 12 decimal places";
    if (units(gasPrice) < units(this.minGasPrice)) {
      return `Transaction gas price (${gasPrice}) is below minimum gas price (${this.minGasPrice})`;
    }
    if (creationTime >= nowSeconds + CLOCK_LEAD_SECONDS) return IN_FUTURE;
    if (creationTime + ttl <= nowSeconds) return EXPIRED;
    if (this.#badlist.has(requestKey)) return BADLISTED;
    if (this.#onChain.has(requestKey)) return "Transaction already exists on chain";
    if (hashOf(command.cmd) !== requestKey) return "Invalid transaction hash";
    if (command.chainId !== this.chain) return `Wrong chain, expected: ${this.chain}, actual: ${command.chainId}`;
    if (command.networkId !== this.network) return `Wrong network ID: ${command.networkId}`;
    const badSignature = command.sigs.length > MAX_SIGNATURES ? "too many" : signatureProblem(command);
    if (badSignature) return `Invalid transaction sigs: ${badSignature}`;
    if (this.#leadsParent(command)) return IN_FUTURE;
    if (!this.#isAlive(command)) return EXPIRED;
    const badCode = thrown(() => parseCode(command.code));
    if (badCode) return `Pact parse error: ${badCode}`;
    const noGas = thrown(() => new Transaction(command, this.tip.accounts).buyGas());
    return noGas && `Attempt to buy gas failed with: ${noGas}`;
  }

  /** What a pre-flight objects to before it runs the code. As on a real node, a low gas price is not among it. */
  metadataProblems(command, verifiesSignatures) {
    const problems = {
      "Chain id mismatch": command.chainId !== this.chain,
      "Transaction Gas limit exceeds block gas limit": command.gasLimit > this.blockGasLimit,
      "Gas price decimal precision too high": thrown(() => units(command.gasPrice)),
      "Network id mismatch": command.networkId !== this.network,
      "Signature list size too big": command.sigs.length > MAX_SIGNATURES,
      "Invalid transaction signatures": verifiesSignatures && signatureProblem(command),
      "Tx time outside of valid range": !this.#isAlive(command),
    };
    return Object.keys(problems).filter((problem) => problems[problem]);
  }

  /** The answer of `local`. Only a pre-flight buys gas. */
  local(command, preflight) {
    const { requestKey } = command;
    const badCode = thrown(() => parseCode(command.code));
    if (badCode) return commandResult(requestKey, failure(badCode, "ParseError"));
    const metaData = {
      blockHeight: this.tip.height + 1,
      blockTime: this.tip.timeMs * 1000,
      prevBlockHash: this.tip.hash,
    };
    if (!preflight) {
      const transaction = new Transaction(command, this.tip.accounts, this.#functions);
      return commandResult(requestKey, resultOf(transaction), { gas: transaction.gas, metaData });
    }
    const { result, noGas } = this.#execute(command, this.tip.accounts, false);
    const preflightResult = noGas
      ? commandResult(requestKey, failure(`Failed to buy gas: ${noGas}`, "EvalError"), { gas: command.gasLimit })
      : { ...result, metaData };
    return { preflightResult, preflightWarnings: [] };
  }

  /** What `poll` has for a request key. */
  lookUp(requestKey, depth = 0) {
    const found = this.#onChain.get(requestKey);
    if (found && found.block.height + depth <= this.tip.height) return found.result;
    return this.#badlist.has(requestKey) ? commandResult(requestKey, failure(BADLISTED)) : undefined;
  }

  /** Mines blocks of what is pending. A command whose payer has become too poor is badlisted. */
  mine(count = 1) {
    for (let mined = 0; mined < count; mined++) {
      let { accounts } = this.tip;
      let room = this.blockGasLimit;
      const transactions = [];
      for (const [requestKey, command] of this.mempool) {
        if (command.gasLimit > room || this.#leadsParent(command)) continue;
        this.mempool.delete(requestKey);
        // The parent's time decides, so a command can be mined after its ttl has passed by the clock.
        if (!this.#isAlive(command)) continue;
        const outcome = this.#execute(command, accounts, true);
        if (outcome.noGas) {
          this.badlist(requestKey);
          continue;
        }
        accounts = outcome.accounts;
        room -= outcome.result.gas;
        transactions.push({ command, result: outcome.result });
      }
      this.#append(accounts, transactions);
    }
  }

  /** A longer fork of empty blocks replaces the last `depth`. Their commands are pending again or, with `drop`, forgotten. */
  reorganise(depth = 1, { drop = false } = {}) {
    for (const { command } of this.blocks.splice(-depth, depth).flatMap((block) => block.transactions)) {
      this.#onChain.delete(command.requestKey);
      if (!drop) this.mempool.set(command.requestKey, command);
    }
    for (let added = 0; added <= depth; added++) this.#append(this.tip.accounts, []);
  }

  #leadsParent({ creationTime }) {
    return creationTime > this.tip.timeMs / 1000 + PARENT_LEAD_SECONDS;
  }

  #isAlive({ creationTime, ttl }) {
    return ttl > 0 && ttl <= MAX_TTL_SECONDS && creationTime >= 0 && creationTime + ttl > this.tip.timeMs / 1000;
  }

  #execute(command, before, mining) {
    const purchase = new Transaction(command, before);
    const noGas = thrown(() => purchase.buyGas());
    if (noGas) return { noGas };
    const transaction = Object.assign(new Transaction(command, purchase.accounts, this.#functions), { mining });
    const result = resultOf(transaction);
    // A failure undoes all but the purchase of gas, and gets no refund.
    const kept = result.status === "success" ? transaction : Object.assign(purchase, { gas: command.gasLimit });
    const price = units(command.gasPrice);
    kept.credit(command.sender, BigInt(command.gasLimit - kept.gas) * price);
    const fields = {
      gas: kept.gas,
      txId: kept === transaction ? this.mined.length + 1 : null,
      logs: hashOf(JSON.stringify(result)),
      continuation: kept.continuation,
      events: [transferEvent(command.sender, "miner", BigInt(kept.gas) * price), ...kept.events],
    };
    return { accounts: kept.accounts, result: commandResult(command.requestKey, result, fields) };
  }

  #append(accounts, transactions, timeMs = Math.max(this.now(), this.tip.timeMs + 1)) {
    const hash = randomBytes(32).toString("base64url");
    const block = { height: this.blocks.length, hash, parent: this.tip?.hash ?? hash, timeMs, accounts, transactions };
    const metaData = {
      blockHeight: block.height,
      blockTime: timeMs * 1000,
      blockHash: hash,
      prevBlockHash: block.parent,
    };
    for (const { command, result } of transactions) {
      const entry = { command, result: { ...result, metaData }, block };
      this.#onChain.set(command.requestKey, entry);
      this.mined.push(entry);
    }
    this.blocks.push(block);
    this.headers.set(hash, block);
    this.emit("block", block);
  }
}

function resultOf(transaction) {
  try {
    return { status: "success", data: transaction.run() ?? true };
  } catch (error) {
    return failure(error.message);
  }
}
