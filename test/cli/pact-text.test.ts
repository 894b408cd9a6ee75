import { fromJson } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import { noteOf, printFire } from "../../cli/fire-text.js";
import { pactResultOf } from "../../core/pact/read-result.js";
import { FireSchema } from "../../gen/tocsin/v1/fire_pb.js";

const KEY = "Kk_-".repeat(11).slice(1);
const WHERE = { network: "stoa", chain: "1" };
const MINED = {
  ...WHERE,
  status: "succeeded",
  requestKey: KEY,
  gas: 700,
  fee: "0.000007",
  block: { height: 9, hash: "h" },
};

const fireWith = (result, topic = "target:pay") =>
  fromJson(FireSchema, { topic, state: "FIRE_STATE_DONE", job: { id: "rent" }, result });
const resultOf = (...transactions) => ({ status: transactions.at(-1).status, mode: "live", transactions });

function printed(result) {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  printFire(fireWith(result));
  return write.mock.calls.join("").replace(/(?<=\S) {2,}/g, " = ");
}

test("a row has the whole request key, however long the reason", () => {
  expect(noteOf(fireWith(resultOf(MINED)))).toBe(`succeeded ${KEY}, gas 700, fee 0.000007, block 9`);
  expect(noteOf(fireWith(resultOf({ ...MINED, status: "failed", reason: "x".repeat(500) })))).toBe(
    `failed ${KEY}, gas 700, fee 0.000007, block 9: ${"x".repeat(80)}…`,
  );
});

test("a row does not pass an earlier step's key off as that of a step which was never signed", () => {
  const result = {
    ...resultOf(MINED, { ...WHERE, status: "refused", step: "b", reason: "no funds" }),
    requestKey: KEY,
  };
  expect(noteOf(fireWith(result))).toBe(`refused, step b, last of 2, after ${KEY}: no funds`);
});

test("a simulation shows what it returned, its gas, limit and fee", () => {
  const simulated = { ...WHERE, status: "simulated", gas: 0, gasLimit: 900, fee: "0", data: false };
  expect(printed(resultOf(simulated))).toContain(
    "transaction = simulated\n  network = stoa, chain 1\n  gas = 0\n  gas limit = 900\n  fee = 0\n  returned = false\n",
  );
});

test("a plan shows each step, and a node's words cannot redraw the terminal", () => {
  const text = printed(
    resultOf({ ...MINED, step: "a" }, { ...WHERE, status: "refused", step: "b", reason: "\u001b[2J" }),
  );
  expect(text).toContain(`transaction 1 = a: succeeded\n  request key = ${KEY}\n`);
  expect(text).toContain("transaction 2 = b: refused\n  network = stoa, chain 1\n  reason = \\u001b[2J\n");
});

test.each([
  ["text"],
  [{ ...resultOf(MINED), status: "constructor" }],
  [{ ...resultOf(MINED), transactions: [null] }],
  [{ ...resultOf(MINED), transactions: {} }],
])("%j is no Pact result", (result) => {
  expect(pactResultOf(fireWith(result))).toBeUndefined();
});

test("fields of the wrong type are left out, and an ordinary topic's result is not read at all", () => {
  const odd = { status: "failed", requestKey: "../x", gas: "1", fee: 1, block: [], reason: {}, step: 1 };
  expect(noteOf(fireWith(resultOf(odd)))).toBe("failed");
  expect(pactResultOf(fireWith(resultOf(MINED), "jobs"))).toBeUndefined();
});
