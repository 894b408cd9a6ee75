// Ways to a second payment, or to a signature that the target does not allow, which need no kill.

import { expect, test, vi } from "vitest";
import { hashOf } from "../../targets/pact/command.js";
import { orderTransaction } from "../../targets/pact/index.js";
import { Journal } from "../../targets/pact/journal/journal.js";
import { deliver, fireOf, HOUR, recovered, rig } from "./executor-rig.js";
import { payroll } from "./target-options.js";

test.each([
  ["under a new id", { id: "after a restore" }],
  ["under a new id, and loses an attempt", { id: "after a restore", attempt: 2 }],
  ["with an earlier attempt", { attempt: 1 }],
])("a refused occurrence that a restore fires again %s waits for a person", async (_, changes) => {
  const { node, executor, target, settle } = await rig({ code: "(missing)" });
  const fire = fireOf({}, { attempt: 3 });
  const refusal = await settle(fire);
  // Told that nothing was sent, the operator mends the target and pays with a run.
  await executor.update({ payroll: target({ code: payroll().code }) });
  await settle(fireOf({ cause: "FIRE_CAUSE_MANUAL" }));
  const restored = { ...fire, attempt: 1, ...changes };
  expect(await settle(restored)).toEqual(refusal);
  expect(node.balance("k:3c4d")).toBe("25.5");
  expect((await settle(recovered(restored))).status).toBe("succeeded");
});

/** Leaves a command in the journal that is stored and not signed. */
async function unsigned() {
  const audit = vi.fn().mockRejectedValueOnce(new Error("down"));
  const it = await rig({}, { audit });
  const fire = fireOf();
  await deliver(it.executor, fire);
  return { ...it, fire };
}

test.each([
  ["an amount over its limit", (cmd) => cmd.replaceAll('"25.5"', '"900.0"')],
  ["no capabilities", (cmd) => cmd.replace(/"clist":.*?\]\}\]\}\]/, '"clist":[]}]')],
  ["other code", (cmd) => cmd.replace("(coin.transfer", "1 (coin.transfer")],
  ["a fee over the cap", (cmd) => cmd.replace('"gasPrice":0.00000001', '"gasPrice":0.001')],
])("a command that is written into the journal with %s is not signed", async (_, change) => {
  const { node, executor, journal: path, fire, log } = await unsigned();
  const journal = await Journal.open(path, "write");
  const { command } = (await journal.read(fire.idempotencyKey)).pending;
  const other = fireOf();
  const cmd = change(command.cmd).replace(fire.idempotencyKey, other.idempotencyKey);
  const { gasPrice } = JSON.parse(cmd).meta;
  const forged = { ...command, cmd, hash: hashOf(cmd), gasPrice: gasPrice.toFixed(8) };
  await journal.append(await journal.read(other.idempotencyKey), forged);
  journal.close();
  expect(await deliver(executor, other)).toBe("handed back");
  expect(node.sent).toEqual([]);
  expect(log.at(-1).cause).toContain("is not what its target would make");
});

test("a command whose payee is struck off before it is signed expires unsent", async () => {
  const { node, executor, target, fire, pass, settle } = await unsigned();
  const { params } = target();
  await executor.update({ payroll: target({ params: { ...params, to: { type: "string", oneOf: ["k:5e6f"] } } }) });
  await deliver(executor, fire);
  pass(2 * HOUR);
  expect((await settle(fire)).error).toContain("before it could be signed");
  expect(node.sent).toEqual([]);
});

test("a stored command with a parameter of each type is signed, also after its limits are widened", async () => {
  const { executor, target, settle } = await rig({}, { audit: vi.fn().mockRejectedValueOnce(new Error("down")) });
  const params = {
    ...payroll().params,
    small: { type: "integer", default: "5" },
    large: { type: "integer", default: "123456789012345678901234567890" },
    whole: { type: "decimal", default: "5000" },
    flag: { type: "bool", default: false },
    at: { type: "time", default: "2030-01-31T09:00:00+01:00" },
  };
  const fire = fireOf();
  await executor.update({ payroll: target({ params, data: { n: { int: 1 } } }) });
  await deliver(executor, fire);
  await executor.update({
    payroll: target({ params, data: { n: { int: 1 } }, maxFee: "1", gasMargin: 50, ttl: "2h" }),
  });
  expect((await settle(fire)).status).toBe("succeeded");
});

test("a mined command is not taken for expired by a node that has been compacted since", async () => {
  const { node, executor, pass, settle, log } = await rig();
  const fire = fireOf();
  await deliver(executor, fire);
  node.mine();
  pass(48 * HOUR);
  node.mine(2);
  node.beforeCall = ({ name, query }) => {
    if (name === "poll") return { status: 200, json: {} };
    return query.minheight && { status: 200, json: { items: [], limit: 0, next: null } };
  };
  expect(await deliver(executor, fire)).toBe("handed back");
  expect(log.at(-1).cause).toContain("the node has dropped the blocks");
  node.beforeCall = () => undefined;
  expect((await settle(fire)).status).toBe("succeeded");
});

test("an old command expires once the node has shown a block from before it", async () => {
  const { node, executor, pass } = await rig();
  node.mine(3);
  pass(HOUR);
  node.mine();
  const fire = fireOf();
  node.fail("send", "drop");
  await deliver(executor, fire);
  pass(48 * HOUR);
  node.mine(2997);
  expect((await deliver(executor, fire)).status).toBe("expired");
  expect(new Set(node.calls.flatMap(({ query }) => query.minheight ?? [])).size).toBe(2);
});

test("an order sends nothing if a reorganisation turns the failure into a success", async () => {
  const { node, executor, journal, settle, requestKeys } = await rig();
  const fire = fireOf();
  await deliver(executor, fire);
  node.fund("k:1a2b", "-990");
  expect((await settle(fire)).status).toBe("failed");
  node.reorganise(1);
  node.fund("k:1a2b", "990");
  await orderTransaction(journal, fire.idempotencyKey);
  expect((await settle(recovered(fire))).error).toContain("has succeeded after all");
  expect(requestKeys()).toHaveLength(1);
  expect(node.balance("k:3c4d")).toBe("25.5");
});

test("the credentials in a node's URL stay out of the journal", async () => {
  const { node, executor, journal: path, target, settle } = await rig();
  await executor.update({ payroll: target({ node: node.url.replace("//", "//user:hunter22@") }) });
  const fire = fireOf();
  expect((await settle(fire)).status).toBe("succeeded");
  const journal = await Journal.open(path, "write");
  expect(JSON.stringify((await journal.read(fire.idempotencyKey)).submissions)).not.toContain("hunter22");
  journal.close();
});
