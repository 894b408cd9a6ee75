// Pays through real processes while they are killed, and then audits the payments from the stand-in node's own record.
//
// Each payment is a job with one occurrence and an amount that no other has, so a command tells which occurrence it is for
// without any help from the executor. Each kill has a payment of its own: the node holds that payment's call at the chosen
// step while the victim dies. Earlier payments are still under way then, and meet the kill wherever they happen to be.
// The seed fixes the order of steps, victims and payments. Which call meets which of the node's faults depends on timing too.

import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { toJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished } from "vitest";
import { createClient } from "../../client/index.js";
import { decimal, units } from "../../examples/pact/coin.mjs";
import { startStandIn } from "../../examples/pact/stand-in.mjs";
import { FireState } from "../../gen/tocsin/v1/fire_pb.js";
import { generateKeyFile } from "../../targets/pact/keys.js";
import { startTocsin, tocsin } from "../cli/command.js";
import { Random } from "../simulation/random.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { listAll, times, until } from "./rig.js";

const CONFIRMATIONS = 2;
const BLOCK_MS = 25;
const TOKEN = "0123456789abcdef0123456789abcdef";
const FUNDS = "1000000";
const GAS_PRICE = "0.00000001";
/** A payment to this account passes its pre-flight, and fails in the block. */
const CLOSED = "closed";
const OPEN = ["landlord", "grocer"];
/** This only catches a hang, and names the payments that hang. */
const PATIENCE_MS = 60_000;

const hasResult = ({ name, answer }) => name === "poll" && Object.values(answer.json ?? {}).some(Boolean);

/** When in a call the kill comes. One that follows an answer races the write which that answer leads to. */
const STEPS = {
  "before the pre-flight": { phase: "arrived", at: ({ name }) => name === "local" },
  "while the command is stored": { phase: "answered", at: ({ name, fault }) => name === "local" && !fault },
  "before the node has the command": { phase: "arrived", at: ({ name }) => name === "send" },
  "before the node's receipt": { phase: "carried out", at: ({ name }) => name === "send" },
  "after the node's receipt": { phase: "answered", at: ({ name }) => name === "send" },
  "while the command is pending": { phase: "arrived", at: ({ name }, payment) => name === "poll" && payment.isSent },
  "before the result": { phase: "carried out", at: hasResult },
  "while the result is recorded": { phase: "answered", at: (call) => hasResult(call) && !call.fault },
};
export const STEP_NAMES = Object.keys(STEPS);

const NODE_FAULTS = {
  local: { percent: 10, kinds: ["504", "lose", "timeout"] },
  send: { percent: 30, kinds: ["504", "504-after", "lose", "drop"] },
  poll: { percent: 5, kinds: ["504", "lose"] },
};

export class Payments {
  #payments = new Map();
  #executors = [];
  #trap;
  #counts = { executorKills: 0, sidecarKills: 0, restores: 0, deletions: 0, reorganisations: 0 };

  /** `SEED` replays the choices of a run. */
  static async start({ seed, executors = 1, journal = join(scratch(), "journal") }) {
    const payments = new Payments(Number(process.env.SEED ?? seed), journal);
    await payments.#start(executors);
    return payments;
  }

  constructor(seed, journal) {
    this.random = new Random(seed);
    this.nodeRandom = new Random(seed + 1);
    this.journal = journal;
    this.folder = scratch();
    const tokenFile = join(this.folder, "token");
    writeFileSync(tokenFile, TOKEN, { mode: 0o600 });
    const listen = `unix:${join(this.folder, "api.sock")}`;
    this.place = { store: scratch(), listen, flags: ["--token-file", tokenFile] };
    this.access = ["--address", listen, "--token-file", tokenFile];
    this.payer = `k:${generateKeyFile(join(this.folder, "payer.key"))}`;
  }

  /** Makes a payment, and kills the executor that is at work on it, the sidecar or both, at that step. */
  async kill(victim, step, { deleteJob = false, oneAttempt = this.random.chance(20) } = {}) {
    await this.#interrupt(step, { oneAttempt }, async (payment, caller) => {
      if (deleteJob) {
        await this.#call((client) => client.jobs.deleteJob({ id: payment.id }));
        payment.isDeleted = true;
        this.#counts.deletions++;
      }
      const [ofSidecar, ofExecutor] = [victim !== "executor", victim !== "sidecar"];
      await Promise.all([ofSidecar && this.#killSidecar(), ofExecutor && this.#killExecutor(caller)]);
      return () => Promise.all([ofSidecar && this.#startSidecar(), ofExecutor && this.#startExecutor(caller)]);
    });
  }

  /**
   * Makes a payment, kills the sidecar at that step, and restores a backup from before the payment's job was put or, with
   * `hasFire`, from when its pre-flight was under way. Then it puts the lost jobs again, as a deploy would. With `whenEnded`, the
   * kill waits until the executor has nothing left to follow.
   */
  async restore(step, { hasFire, oneAttempt = this.random.chance(20), whenEnded = false }) {
    const file = join(scratch(), "backup.gz");
    const backUp = () => this.#command("backup", file, ...this.access);
    if (!hasFire) await backUp();
    const options = { oneAttempt, beforePreflight: hasFire ? backUp : undefined };
    await this.#interrupt(step, options, async (payment) => {
      if (whenEnded) await until(() => readdirSync(join(this.journal, "open")).length === 0);
      await this.#killSidecar();
      this.#counts.restores++;
      return async () => {
        rmSync(this.place.store, { recursive: true });
        await this.#command("restore", file, "--store", this.place.store);
        await this.#startSidecar();
        await this.#put(payment);
      };
    });
  }

  /** Waits until every payment has ended, and holds the fires and the balances to what the node saw. */
  async audit(kills) {
    await expect.poll(() => this.#problems(), { timeout: PATIENCE_MS, interval: 200 }).toEqual([]);
    expect(this.#doubles()).toEqual([]);
    const balances = new Map([[this.payer, units(FUNDS)], ...[...OPEN, CLOSED].map((name) => [name, 0n])]);
    for (const { command, result } of this.node.transactions()) {
      const { to, amount } = this.#paymentOf(command);
      const paid = to === CLOSED ? 0n : units(amount);
      balances.set(to, balances.get(to) + paid);
      balances.set(this.payer, balances.get(this.payer) - paid - BigInt(result.gas) * units(GAS_PRICE));
    }
    for (const [name, balance] of balances) expect([name, this.node.balance(name)]).toEqual([name, decimal(balance)]);
    const outcomes = this.node.transactions().map(({ result }) => result.result.status);
    const counts = {
      ...this.#counts,
      payments: this.#payments.size,
      succeeded: outcomes.filter((status) => status === "success").length,
      failedOnChain: outcomes.filter((status) => status === "failure").length,
      sends: this.node.sent.length,
      nodeFaults: this.node.calls.filter(({ fault }) => fault).length,
    };
    console.log(counts);
    expect(counts.executorKills + counts.sidecarKills).toBe(kills);
    expect(counts.succeeded).toBeGreaterThanOrEqual(counts.payments / 2);
  }

  async #start(executors) {
    const node = await startStandIn();
    this.node = node;
    const miner = setInterval(() => this.#mine(), BLOCK_MS);
    onTestFinished(() => {
      clearInterval(miner);
      return node.close();
    });
    node.fund(this.payer, FUNDS);
    for (const name of [...OPEN, CLOSED]) node.fund(name, "0");
    node.define("free.shop.check", ({ mining }, to) => {
      if (mining && to === CLOSED) throw new Error("the account is closed");
    });
    node.beforeCall = (call) => this.#onCall(call);
    node.beforeAnswer = (call) => this.#spring("carried out", call);
    node.on("answer", (call) => this.#spring("answered", call));
    await this.#startSidecar();
    await Promise.all(times(executors, (index) => this.#startExecutor(index)));
  }

  /** A reorganisation never reaches a block that counts as confirmed. */
  #mine() {
    this.node.mine();
    const hasUnconfirmed = this.node.blocks.slice(-CONFIRMATIONS).some(({ transactions }) => transactions.length > 0);
    if (!hasUnconfirmed || !this.nodeRandom.chance(15)) return;
    this.node.reorganise(CONFIRMATIONS, { drop: this.nodeRandom.chance(50) });
    this.#counts.reorganisations++;
  }

  async #onCall(call) {
    const payment = this.#paymentIn(call);
    if (call.name === "send" && payment) payment.isSent = true;
    if (call.name === "local" && payment?.beforePreflight) {
      const { beforePreflight } = payment;
      payment.beforePreflight = undefined;
      await beforePreflight();
    }
    // The call of a process that has been killed is lost with it.
    if (await this.#spring("arrived", call)) return "504";
    const faults = NODE_FAULTS[call.name];
    // Only the kill may use up a payment's one attempt, or its step would never come.
    if (!faults || (call.name === "local" && payment?.oneAttempt)) return undefined;
    return this.nodeRandom.chance(faults.percent) ? this.nodeRandom.pick(faults.kinds) : undefined;
  }

  /** `strike` runs at the step, and gives the function that mends what it broke. */
  async #interrupt(step, options, strike) {
    const number = this.#payments.size + 1;
    const to = this.random.chance(10) ? CLOSED : this.random.pick(OPEN);
    const payment = { id: `pay-${number}`, amount: `${number}.000000000001`, to, at: new Date(), step, ...options };
    this.#payments.set(payment.amount, payment);
    const struck = new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`${payment.id} never came to "${step}"`)), PATIENCE_MS);
      onTestFinished(() => clearTimeout(timer));
      const run = (call) => strike(payment, Number(call.query.executor)).then(resolve, reject);
      this.#trap = { ...STEPS[step], payment, delayMs: this.random.int(0, 8), run };
    });
    await this.#put(payment);
    const mend = await struck;
    await mend();
    expect(this.#doubles()).toEqual([]);
  }

  async #spring(phase, call) {
    const trap = this.#trap;
    if (trap?.phase !== phase || this.#paymentIn(call) !== trap.payment || !trap.at(call, trap.payment)) return false;
    this.#trap = undefined;
    if (phase === "answered") await sleep(trap.delayMs);
    await trap.run(call);
    return true;
  }

  #paymentOf({ data }) {
    return this.#payments.get(data.amount?.decimal);
  }

  #paymentIn({ commands, requestKeys }) {
    const command = commands[0] ?? this.node.sent.findLast(({ requestKey }) => requestKeys.includes(requestKey));
    return command && this.#paymentOf(command);
  }

  #keysSentFor(payment) {
    const commands = this.node.sent.filter((command) => this.#paymentOf(command) === payment);
    return [...new Set(commands.map(({ requestKey }) => requestKey))];
  }

  #doubles() {
    return [...this.#payments.values()]
      .filter((payment) => this.#keysSentFor(payment).length > 1)
      .map(({ id, step }) => `${id} had two commands sent, after a kill ${step}`);
  }

  async #problems() {
    const fires = await this.#call((client) => listAll(client.fires.listFires, "fires"));
    return [...this.#payments.values()].flatMap((payment) => {
      const [requestKey] = this.#keysSentFor(payment);
      const found = fires.filter(({ timer }) => timer.value.id === payment.id);
      const actual = found.map(({ state, result }) => [
        FireState[state],
        result && toJson(ValueSchema, result).requestKey,
      ]);
      const outcome = this.node.lookUp(requestKey, CONFIRMATIONS)?.result.status;
      const state = { success: "DONE", failure: "FAILED" }[outcome] ?? "mined";
      // A fire that lost its only attempt before a command was stored has failed, and has paid nothing.
      const expected = !requestKey && payment.oneAttempt ? ["FAILED", undefined] : [state, requestKey];
      if (JSON.stringify(actual) === JSON.stringify([expected])) return [];
      return [{ ...payment, expected, actual, errors: found.map(({ error }) => error) }];
    });
  }

  async #put({ id, at, to, amount, oneAttempt }) {
    const retries = { firstRetryDelay: "10ms", longestRetryDelay: "100ms", ...(oneAttempt && { maxAttempts: 1 }) };
    const job = {
      id,
      schedule: { at: { time: at.toISOString() } },
      topic: "target:pay",
      payload: { to, amount },
      ...retries,
    };
    // The kill can come before the answer, but not before the job is stored, since it follows the job's fire.
    await this.#call((client) => client.putJob(job)).catch((error) => {
      if (this.#trap) throw error;
    });
  }

  /** With a connection of its own, since the sidecar may be another process than at the last call. */
  async #call(use) {
    const client = createClient({ address: this.place.listen, token: TOKEN });
    try {
      return await use(client);
    } finally {
      await client.close({ timeout: 0 });
    }
  }

  async #command(...args) {
    expect(await tocsin(args)).toMatchObject({ code: 0 });
  }

  async #startSidecar() {
    this.sidecar = await startSidecar(this.place);
  }

  async #killSidecar() {
    this.#counts.sidecarKills++;
    expect(await this.sidecar.stop("SIGKILL")).toBeNull();
  }

  async #killExecutor(index) {
    this.#counts.executorKills++;
    const { child, ended } = this.#executors[index];
    child.kill("SIGKILL");
    expect(await ended).toMatchObject({ code: null });
  }

  async #startExecutor(index) {
    const file = join(this.folder, `executor-${index}.json`);
    const transfer = { name: "coin.TRANSFER", args: [this.payer, { param: "to" }, { param: "amount" }] };
    const pact = {
      // The query tells the node which executor calls.
      node: `${this.node.url}?executor=${index}`,
      network: this.node.network,
      chain: this.node.chain,
      code: `(free.shop.check (read-string "to")) (coin.transfer "${this.payer}" (read-string "to") (read-decimal "amount"))`,
      params: { to: { type: "string", oneOf: [...OPEN, CLOSED] }, amount: { type: "decimal", min: "1", max: FUNDS } },
      sender: this.payer,
      signers: [{ keyFile: join(this.folder, "payer.key"), capabilities: [{ name: "coin.GAS" }, transfer] }],
      gasPrice: GAS_PRICE,
      maxFee: "0.01",
      maxPerDay: 100_000,
      confirmations: CONFIRMATIONS,
      pollInterval: "50ms",
    };
    writeFileSync(file, JSON.stringify({ targets: { pay: { pact } } }));
    const executor = startTocsin(["work", file, "--journal", this.journal, ...this.access]);
    onTestFinished(() => executor.child.kill("SIGKILL"));
    this.#executors[index] = executor;
    await executor.printed("stderr", /"subscribed"/);
  }
}

/** An executor that outlives the sidecar spends seconds in its backoff, so the sidecar dies alone less often. */
const VICTIMS = ["executor", "both", "executor", "sidecar", "both"];

/** Goes round the steps and the victims. It takes 40 payments, which are 56 kills, for each victim to meet each step. */
export async function killAtEachStep(payments, count) {
  for (let index = 0; index < count; index++) {
    await payments.kill(VICTIMS[index % VICTIMS.length], STEP_NAMES[index % STEP_NAMES.length]);
  }
}
