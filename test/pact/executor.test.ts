import { cpSync, existsSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { encodeResult } from "../../client/json-value.js";
import { createPactExecutor, lookUpTransactions, orderTransaction } from "../../targets/pact/index.js";
import { Journal } from "../../targets/pact/journal/journal.js";
import { readKeyFile } from "../../targets/pact/keys.js";
import { scratch } from "../support/sidecar.js";
import { deliver, fireOf, fundedNode, HOUR, keyFileOf, RENT, recovered, rig } from "./executor-rig.js";
import { GAS, OTHER_PUBLIC_KEY, OTHER_SEED, PUBLIC_KEY, SEED, TRANSFER } from "./target-options.js";

const statuses = ({ transactions }) => transactions.map(({ status }) => status);
const otherSigners = () => [{ keyFile: keyFileOf(OTHER_SEED), capabilities: [GAS, TRANSFER] }];

/** `(work)` uses this much gas beside the 100 of any command, and fails in a block while `work.fails` is set. */
function defineWork(node, gas = 0) {
  const work = { fails: false, value: "done" };
  node.define("work", (transaction) => {
    transaction.gas += gas;
    if (work.fails && transaction.mining) throw new Error("the pool is closed");
    return work.value;
  });
  return work;
}

describe("one occurrence", () => {
  test("pays once, at its depth, and tells the same to every later delivery", async () => {
    const { node, executor, settle, start, journal, log } = await rig({ confirmations: 2 });
    const fire = fireOf();
    expect(await deliver(executor, fire)).toBe("handed back");
    node.mine(2);
    expect(await deliver(executor, fire)).toBe("handed back");
    expect((await lookUpTransactions(journal, fire.idempotencyKey)).status).toBe("pending");
    const result = await settle(fire);
    const [{ command, block }] = node.transactions();
    expect(result).toMatchObject({ status: "succeeded", mode: "live", requestKey: command.requestKey });
    expect(result.transactions).toMatchObject([
      {
        gas: 700,
        gasLimit: 840,
        fee: "0.000007",
        data: "Write succeeded",
        block: { hash: block.hash },
        events: [{}, {}],
      },
    ]);
    expect(await deliver(await start(), { ...fire, id: "after a restore" })).toEqual(result);
    expect(await lookUpTransactions(journal, fire.idempotencyKey)).toEqual(result);
    expect(node.balance("k:3c4d")).toBe("25.5");
    const files = readdirSync(journal, { recursive: true, withFileTypes: true }).filter((file) => file.isFile());
    const texts = files.map((file) => readFileSync(join(file.parentPath, file.name), "utf8"));
    expect(JSON.stringify([texts, log, result])).not.toContain(SEED);
  });

  test("makes one command among executors that race, though each would make another", async () => {
    const { start, target, settle, requestKeys } = await rig();
    const targets = (index) => ({ payroll: target({ gasMargin: 10 * index }) });
    const executors = await Promise.all([1, 2, 3, 4].map((index) => start({ targets: targets(index) })));
    const fire = fireOf();
    const results = await Promise.all(executors.map((executor) => settle(fire, executor)));
    expect(requestKeys()).toHaveLength(1);
    expect(results.map(({ requestKey }) => requestKey)).toEqual(Array(4).fill(requestKeys()[0]));
  });

  test.each(["before", "after"])("pays once, within its budget, if it stops %s any write", async (when) => {
    const writes = ["fire", "slot", "command", "signed", "outcome"];
    const { node, settle, pass, requestKeys, start } = await rig({ maxPerDay: 1 });
    const { put } = Journal.prototype;
    const spy = vi.spyOn(Journal.prototype, "put");
    onTestFinished(() => spy.mockRestore());
    for (const [index] of writes.entries()) {
      let left = index;
      spy.mockImplementation(async function (...record) {
        if (left-- !== 0) return put.apply(this, record);
        if (when === "after") await put.apply(this, record);
        pass(2000);
        throw new Error("stopped");
      });
      expect((await settle(fireOf(), await start())).status).toBe("succeeded");
      expect(left).toBeLessThan(0);
      expect(requestKeys()).toHaveLength(index + 1);
      pass(24 * HOUR);
      node.mine();
    }
  });

  test("sends the same bytes through a node's faults, and takes none of them for a failure", async () => {
    const { node, settle, requestKeys } = await rig();
    node.fail("local", "504");
    for (const fault of ["504", "drop", "lose"]) node.fail("send", fault);
    node.fail("poll", "504", 5);
    expect((await settle(fireOf())).status).toBe("succeeded");
    expect(requestKeys()).toHaveLength(1);
    expect(node.balance("k:3c4d")).toBe("25.5");
  });

  test("hands back when it is aborted in the middle of a send", async () => {
    const { node, executor, settle } = await rig();
    const [fire, timeout] = [fireOf(), new AbortController()];
    node.beforeAnswer = ({ name }) => name === "send" && timeout.abort(new Error("the job's timeout passed"));
    expect(await deliver(executor, fire, timeout.signal)).toBe("handed back");
    expect((await settle(fire)).status).toBe("succeeded");
  });

  test.each([
    [
      "its limits are tighter",
      ({ target }) => ({
        payroll: target({
          params: { to: { type: "string", any: true }, amount: { type: "decimal", min: "0", max: "1" } },
        }),
      }),
    ],
    [
      "it is on another network",
      ({ target }) => ({ payroll: target({ network: "testnet06", chain: "2", node: "http://127.0.0.1:1" }) }),
    ],
    ["its key is another", ({ target }) => ({ payroll: target({ signers: otherSigners() }) })],
    ["it is gone", () => ({})],
  ])("is sent again and followed after its target has changed: %s", async (_, targetsOf) => {
    const it = await rig({ maxLateness: "1m" });
    const fire = fireOf();
    it.node.fail("send", "drop");
    await deliver(it.executor, fire);
    await it.executor.update(targetsOf(it));
    it.pass(HOUR / 2);
    fire.timer.value.mode = 2;
    expect(await it.settle(fire)).toMatchObject({ status: "succeeded", mode: "live", requestKey: it.requestKeys()[0] });
  });
});

describe("a command that is not mined", () => {
  test("expires only once a confirmed block is past its ttl", async () => {
    const { node, executor, pass } = await rig({ confirmations: 1 });
    const fire = fireOf();
    node.fail("send", "drop");
    await deliver(executor, fire);
    pass(2 * HOUR);
    expect(await deliver(executor, fire)).toBe("handed back");
    node.mine();
    expect(await deliver(executor, fire)).toBe("handed back");
    node.mine();
    expect(await deliver(executor, fire)).toMatchObject({ status: "expired", transactions: [{ fee: "0" }] });
  });

  test.each([2, 3, 4])("does not expire for lagging nodes, if one call in %i reaches a good one", async (nodes) => {
    const { node, executor, pass } = await rig();
    const fire = fireOf();
    await deliver(executor, fire);
    node.mine();
    pass(2 * HOUR);
    node.mine();
    let calls = 0;
    node.beforeCall = ({ name, query }) => {
      const lags = ++calls % nodes !== 0 || calls === 1;
      return name === "poll" && lags && query.confirmationDepth === "0" ? { status: 200, json: {} } : undefined;
    };
    expect(await deliver(executor, fire)).toBe("handed back");
  });

  test("is still followed after a node has refused it, since an earlier copy can be mined", async () => {
    const { node, executor, settle, journal } = await rig();
    const fire = fireOf();
    node.fail("send", "504-after");
    node.fail("send", { status: 400, body: "One or more transactions were invalid: no gas" });
    await deliver(executor, fire);
    expect(await deliver(executor, fire)).toBe("handed back");
    await expect(orderTransaction(journal, fire.idempotencyKey)).rejects.toThrow("may yet be mined");
    expect((await settle(fire)).status).toBe("succeeded");
  });

  test("is rejected, with the node's reason, when its ttl has passed too", async () => {
    const { node, executor, settle, pass } = await rig();
    const fire = fireOf();
    node.minGasPrice = "0.001";
    expect(await deliver(executor, fire)).toBe("handed back");
    pass(2 * HOUR);
    expect(await settle(fire)).toMatchObject({
      status: "rejected",
      error: expect.stringContaining("minimum gas price"),
    });
  });
});

describe("a refusal sends nothing", () => {
  test.each([
    ["payload.amount", {}, { payload: { ...RENT, amount: "101" } }],
    ["could repeat a payment", {}, { cause: "FIRE_CAUSE_BACKFILL" }],
    ["could repeat a payment", {}, { cause: 99 }],
    ["could repeat a payment", {}, { cause: "FIRE_CAUSE_SIMULATION" }],
    ["its pre-flight failed: Cannot find module", { code: "(missing)" }, {}],
    ["840 gas could cost 0.0000084, and maxFee is 0.000008", { maxFee: "0.000008" }, {}],
    ["840 gas could cost 0.0000084, and maxFee is 0.000001", { maxFee: "0.000001" }, {}],
    ["Gas limit (500) exceeded", { gasCeiling: 500 }, {}],
    ["Gas limit (600) exceeded", { gasLimit: 600 }, {}],
  ])("%s", async (reason, changes, job) => {
    const { node, executor } = await rig(changes);
    const answer = await deliver(executor, fireOf(job));
    expect(answer).toMatchObject({ status: "refused", error: expect.stringContaining(reason) });
    expect(node.sent).toEqual([]);
  });

  test("and holds for its attempt on any executor, but not for a recovery", async () => {
    const { executor, start, target, settle } = await rig();
    const fire = fireOf();
    const refusal = await deliver(await start({ targets: { payroll: target({ code: "(missing)" }) } }), fire);
    expect(await deliver(executor, fire)).toEqual(refusal);
    expect(statuses(await settle(recovered(fire)))).toEqual(["succeeded"]);
  });

  test("and is not reported by an executor whose pre-flight lost to another's payment", async () => {
    const { node, executor, start, settle } = await rig();
    const [fire, other] = [fireOf(), await start()];
    node.beforeCall = async () => {
      node.beforeCall = () => undefined;
      await settle(fire, other);
      return { status: 400, body: "Validation failed: insufficient funds" };
    };
    expect(statuses(await deliver(executor, fire))).toEqual(["succeeded"]);
  });

  test("over a day's budget, which holds across executors and ends at midnight", async () => {
    const params = {
      to: { type: "string", any: true },
      amount: { type: "decimal", min: "0", max: "100", maxPerDay: "60" },
    };
    const { settle, start, pass, node } = await rig({ params, maxPerDay: 3 });
    const pay = async (amount) => settle(fireOf({ payload: { ...RENT, amount } }), await start());
    await pay("59.7");
    expect((await pay("0.4")).error).toContain("amount would come to 60.1 on 2030-01-01");
    expect([(await pay("0.1")).status, (await pay("0.1")).status]).toEqual(["succeeded", "succeeded"]);
    expect((await pay("0.1")).error).toContain("transaction 4 of 2030-01-01 (UTC), and maxPerDay is 3");
    pass(12 * HOUR);
    node.mine();
    expect((await pay("60")).status).toBe("succeeded");
  });
});

describe("an order", () => {
  test("allows one command after a failure, which a recovery alone does not", async () => {
    const { node, settle, journal, requestKeys } = await rig({ code: "(work)" });
    const [fire, work] = [fireOf(), defineWork(node)];
    const order = () => orderTransaction(journal, fire.idempotencyKey);
    await expect(order()).rejects.toThrow("has nothing for the key");
    work.fails = true;
    const failure = await settle(fire);
    expect(failure).toMatchObject({ error: `transaction ${requestKeys()[0]} failed: the pool is closed` });
    expect(await settle(recovered(fire))).toEqual(failure);
    await Promise.all([order(), order(), order()]);
    expect(statuses(await settle(recovered(fire, 2)))).toEqual(["failed", "failed"]);
    work.fails = false;
    expect(statuses(await settle(recovered(fire, 3)))).toEqual(["failed", "failed"]);
    await order();
    expect(statuses(await settle(recovered(fire, 4)))).toEqual(["failed", "failed", "succeeded"]);
    await expect(order()).rejects.toThrow("would pay twice");
    expect(requestKeys()).toHaveLength(3);
  });

  test("sends a late occurrence, unless it is itself left for too long", async () => {
    const { node, settle, journal, pass } = await rig();
    const fire = fireOf();
    pass(25 * HOUR);
    const refusal = { needsOrder: true, reason: expect.stringContaining("later than maxLateness") };
    expect((await settle(fire)).transactions).toMatchObject([refusal]);
    expect((await settle(recovered(fire))).error).toContain("later than maxLateness");
    await orderTransaction(journal, fire.idempotencyKey);
    pass(25 * HOUR);
    expect((await settle(recovered(fire, 2))).error).toContain("later than maxLateness");
    await orderTransaction(journal, fire.idempotencyKey);
    node.mine();
    expect(statuses(await settle(recovered(fire, 3)))).toEqual(["succeeded"]);
  });

  test("is needed for what was due before a journal was replaced, also once the option is left out", async () => {
    const { node, executor, start, settle, pass } = await rig();
    const [fire, journal] = [fireOf(), scratch()];
    await deliver(executor, fire);
    await start({ journal, replaceJournal: executor.declared[0].pact.journalId });
    const next = await start({ journal });
    pass(25 * HOUR);
    node.mine();
    expect((await settle(fire, next)).error).toContain("may have been paid");
    expect((await settle(fireOf(), next)).status).toBe("succeeded");
    await orderTransaction(journal, fire.idempotencyKey);
    expect((await settle(recovered(fire), next)).status).toBe("succeeded");
  });
});

describe("modes", () => {
  test.each([
    ["a dry run", { dryRun: true, cause: "FIRE_CAUSE_SIMULATION" }, "live"],
    ["test mode without a test node", { mode: "JOB_MODE_TEST" }, "test"],
  ])("%s signs and stores nothing", async (_, job, mode) => {
    const keyResolver = { listPublicKeys: () => [PUBLIC_KEY], sign: vi.fn() };
    const signers = [{ publicKey: PUBLIC_KEY, capabilities: [GAS, TRANSFER] }];
    const { executor, journal } = await rig({ signers }, { keyResolver });
    expect(await deliver(executor, fireOf(job))).toMatchObject({
      status: "simulated",
      mode,
      transactions: [{ gas: 700, fee: "0.000007", data: "Write succeeded" }],
    });
    expect((await deliver(executor, fireOf({ ...job, payload: {} }))).status).toBe("refused");
    expect(keyResolver.sign).not.toHaveBeenCalled();
    expect(readdirSync(journal, { recursive: true }).sort()).toEqual(["journal.json", "tmp"]);
  });

  test("a dry run on a node of another network names the likely cause", async () => {
    const { executor } = await rig({ network: "testnet06" });
    const { error } = await deliver(executor, fireOf({ dryRun: true, cause: "FIRE_CAUSE_SIMULATION" }));
    expect(error).toContain("404; check its URL, and that it serves chain 1 of testnet06");
  });

  test("test mode has its own node, keys and budget", async () => {
    const { node, executor, target, settle } = await rig({ maxPerDay: 1 });
    const sandbox = await fundedNode({ network: "testnet06" }, OTHER_PUBLIC_KEY);
    const place = { node: sandbox.url, network: "testnet06", chain: "1", sender: "k:1a2b", signers: otherSigners() };
    await executor.update({ payroll: target({ test: place }) });
    const fire = fireOf({ mode: "JOB_MODE_TEST" });
    await deliver(executor, fire);
    sandbox.mine();
    expect(await deliver(executor, fire)).toMatchObject({ status: "succeeded", mode: "test" });
    expect(node.calls).toEqual([]);
    expect((await settle(fireOf())).status).toBe("succeeded");
  });
});

describe("a resolver", () => {
  const planned = { code: undefined, resolver: "sweep" };
  const steps = (...names) => names.map((name) => ({ name, code: "(work)" }));

  test("plans once, and each step waits for the one before, also across a failure and an order", async () => {
    const sweep = vi.fn(async ({ read }) => steps("a", `b${await read('(coin.get-balance "k:3c4d")')}`, "c"));
    const { node, executor, settle, journal } = await rig(planned, { resolvers: { sweep } });
    const [fire, work] = [fireOf(), defineWork(node)];
    await deliver(executor, fire);
    await deliver(executor, fire);
    expect(node.mempool.size).toBe(1);
    node.mine();
    work.fails = true;
    expect((await settle(fire)).error).toMatch(/^step b0: transaction .* failed/);
    work.fails = false;
    await orderTransaction(journal, fire.idempotencyKey);
    const { transactions } = await settle(recovered(fire));
    expect(transactions.map(({ step, status }) => `${step} ${status}`)).toEqual([
      "a succeeded",
      "b0 failed",
      "b0 succeeded",
      "c succeeded",
    ]);
    expect(sweep).toHaveBeenCalledTimes(1);
  });

  test.each([
    [[], { status: "succeeded", transactions: [] }],
    [steps("a", "a"), { error: expect.stringContaining("steps[1].name: is that of an earlier step") }],
    [undefined, { error: expect.stringContaining("made a bad plan") }],
    [steps("a"), { error: "step a: not sent: it needs 5100 gas, and maxStepGas is 5000" }],
  ])("that plans %j sends nothing", async (plan, answer) => {
    const { node, settle } = await rig({ ...planned, maxStepGas: 5000 }, { resolvers: { sweep: () => plan } });
    defineWork(node, 5000);
    expect(await settle(fireOf())).toMatchObject(answer);
    expect(node.sent).toEqual([]);
  });

  test("uses an attempt when it throws, and none when the node is down, even if it catches that", async () => {
    const sweep = vi.fn(({ read }) =>
      read("1").then(
        () => steps("a"),
        () => [],
      ),
    );
    const { node, executor, settle } = await rig(planned, { resolvers: { sweep } });
    const fire = fireOf();
    defineWork(node);
    sweep.mockRejectedValueOnce(new Error("no prices"));
    await expect(deliver(executor, fire)).rejects.toThrow("not sent: the resolver sweep failed: no prices");
    node.fail("local", "504");
    expect(await deliver(executor, fire)).toBe("handed back");
    expect(statuses(await settle(fire))).toEqual(["succeeded"]);
  });

  test("gets a result that the sidecar can keep, however large or deep the node's answers", async () => {
    const { node, settle } = await rig(planned, { resolvers: { sweep: () => steps("a", "b", "c", "d") } });
    const values = ["€".repeat(15_000), "€".repeat(14_000), JSON.parse(`${"[".repeat(22)}${"]".repeat(22)}`), "small"];
    node.define("work", () => values[node.transactions().length]);
    const result = await settle(fireOf());
    expect(encodeResult(result).bytes).toBeGreaterThan(42_000);
    expect(result.transactions.map(({ data }) => data)).toEqual([undefined, values[1], undefined, "small"]);
    expect(result.transactions.map(({ truncated }) => truncated)).toEqual([true, undefined, true, undefined]);
  });
});

describe("the seams", () => {
  test("nothing is sent until the vault has signed and the audit hook has heard of it", async () => {
    const key = readKeyFile(keyFileOf(SEED));
    const keyResolver = {
      listPublicKeys: key.listPublicKeys,
      sign: vi.fn(key.sign).mockRejectedValueOnce(new Error(SEED)),
    };
    const audit = vi.fn().mockRejectedValueOnce(new Error("the log is full"));
    const signers = [{ publicKey: PUBLIC_KEY, capabilities: [GAS, TRANSFER] }];
    const { node, executor, settle, log } = await rig({ signers }, { keyResolver, audit });
    const fire = fireOf();
    expect([await deliver(executor, fire), await deliver(executor, fire)]).toEqual(["handed back", "handed back"]);
    expect(node.sent).toEqual([]);
    const { requestKey } = await settle(fire);
    await settle(fire);
    const signed = { type: "signed", requestKey, cmd: node.sent[0].cmd, idempotencyKey: fire.idempotencyKey };
    expect(audit.mock.calls.flat()).toMatchObject([signed, signed, { type: "outcome", transaction: { requestKey } }]);
    expect(JSON.stringify(log)).not.toContain(SEED);
  });

  test("bad options name their target, make no journal, and leave a running executor as it was", async () => {
    const { executor, target } = await rig();
    const journal = join(scratch(), "journal");
    const targets = { good: target(), bad: target({ code: undefined, resolver: "toString" }) };
    await expect(createPactExecutor({ targets, journal })).rejects.toThrow("targets.bad.resolver: is not among");
    expect(existsSync(journal)).toBe(false);
    await expect(executor.update(targets)).rejects.toThrow("targets.bad.resolver");
    expect(executor.declared.map(({ name }) => name)).toEqual(["payroll"]);
  });
});

test.each(["removed", "made anew", "put back from a copy"])(
  "an executor stops when its journal is %s",
  async (fate) => {
    const { executor, start, settle, journal, requestKeys } = await rig();
    const fire = fireOf();
    cpSync(journal, `${journal}.copy`, { recursive: true });
    await settle(fire);
    rmSync(journal, { recursive: true });
    if (fate === "made anew") await start();
    if (fate === "put back from a copy") renameSync(`${journal}.copy`, journal);
    expect(await deliver(executor, fire)).toBe("handed back");
    await expect(executor.follow({})).rejects.toThrow("has vanished or been swapped");
    expect(requestKeys()).toHaveLength(1);
    expect(existsSync(join(journal, "entries"))).toBe(false);
  },
);
