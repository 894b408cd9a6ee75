// The other Pact tests are only as good as the stand-in is strict.
import { generateKeyPairSync, sign } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { hashOf } from "../../examples/pact/chain.mjs";
import { startStandIn } from "../../examples/pact/stand-in.mjs";
import { startServerProcess } from "../support/server-process.mjs";

const NOW = 1_800_000_000;
const { publicKey, privateKey } = generateKeyPairSync("ed25519");
const pubKey = Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url").toString("hex");
const PAYER = `k:${pubKey}`;
const AMOUNT = { decimal: "25.000000000001" };
const GAS = { name: "coin.GAS", args: [] };
const TRANSFER = { name: "coin.TRANSFER", args: [PAYER, "bob", AMOUNT] };
const GAS_PAYER = { name: "free.station.GAS_PAYER", args: ["", { int: 1000 }, 1e-8] };
const PREFLIGHT = "local?preflight=true&signatureVerification=false";

function command({ networkId = "testnet06", clist = [GAS, TRANSFER], code = undefined, ...meta } = {}) {
  const cmd = JSON.stringify({
    networkId,
    payload: { exec: { code: code ?? `(coin.transfer "${PAYER}" "bob" (read-decimal "sum"))`, data: { sum: AMOUNT } } },
    signers: [{ pubKey, clist }],
    meta: { chainId: "1", sender: PAYER, gasLimit: 1000, gasPrice: 1e-8, ttl: 600, creationTime: NOW, ...meta },
    nonce: "",
  });
  const hash = hashOf(cmd);
  return { cmd, hash, sigs: [{ sig: sign(null, Buffer.from(hash, "base64url"), privateKey).toString("hex") }] };
}

async function started() {
  const node = await startStandIn({ now: () => NOW * 1000, listenMs: 1 });
  onTestFinished(() => node.close());
  node.fund(PAYER, "1000000");
  node.fund("bob", "0");
  node.fund("station", "1", { gasStation: true });
  const base = `${node.url}/chainweb/0.0/testnet06`;
  const post = (path, body) =>
    fetch(`${base}/chain/1/pact/api/v1/${path}`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  const send = (signed) => post("send", { cmds: [signed] });
  const poll = async ({ hash }, depth = 0) =>
    (await (await post(`poll?confirmationDepth=${depth}`, { requestKeys: [hash] })).json())[hash];
  return { node, base, post, send, poll };
}

test.each([
  ["Invalid transaction hash", { ...command(), cmd: command({ ttl: 601 }).cmd }],
  ["position 0 is invalid", { ...command(), sigs: command({ ttl: 601 }).sigs }],
  ["do not match", { ...command(), sigs: [] }],
  ["Wrong network", command({ networkId: "mainnet01" })],
  ["Wrong chain", command({ chainId: "2" })],
  ["invalid chainId", command({ chainId: 1 })],
  ["expired", command({ creationTime: NOW - 600 })],
  ["expired", command({ ttl: 172_801 })],
  ["future", command({ creationTime: NOW + 10 })],
  ["below minimum", command({ gasPrice: 9e-9 })],
  ["12 decimal", command({ gasPrice: 1.00001e-8 })],
  ["exceeds block gas limit", command({ gasLimit: 150_001 })],
  ["Insufficient funds", command({ gasPrice: 1001 })],
  ["Keyset failure", command({ clist: [TRANSFER] })],
  ["GAS_PAYER", command({ sender: "station" })],
  ["Multiple gas payer", command({ sender: "station", clist: [GAS_PAYER, GAS_PAYER] })],
  ["parse error", command({ code: "(coin.transfer" })],
])("send refuses: %s", async (reason, signed) => {
  const { node, send } = await started();
  const answer = await send(signed);
  expect([answer.status, await answer.text()]).toEqual([400, expect.stringContaining(reason)]);
  expect(node.mempool.size).toBe(0);
});

test("a transfer is exact, is mined once, and shows at its depth", async () => {
  const { node, post, send, poll } = await started();
  const signed = command();
  const { preflightResult } = await (await post(PREFLIGHT, { ...signed, sigs: [] })).json();
  expect(preflightResult).toMatchObject({ gas: 700, result: { status: "success" } });
  expect([(await send(signed)).status, (await send(signed)).status]).toEqual([200, 200]);
  expect((await post("listen", { listen: signed.hash })).status).toBe(504);
  node.mine();
  expect(await poll(signed, 1)).toBeUndefined();
  expect(await (await send(signed)).text()).toContain("already exists");
  node.mine();
  expect(await poll(signed, 1)).toMatchObject({ gas: 700, metaData: { blockHash: node.tip.parent } });
  expect([node.balance(PAYER), node.balance("bob")]).toEqual(["999974.999992999999", AMOUNT.decimal]);
  expect([node.sent.length, node.mined.length]).toEqual([3, 1]);
});

test.each([
  ["not installed", { clist: [GAS] }],
  ["TRANSFER exceeded", { clist: [GAS, { ...TRANSFER, args: [PAYER, "bob", 25] }] }],
  ["Cannot find", { code: "(free.unknown.run)" }],
])("a mined failure burns its gas limit: %s", async (reason, fields) => {
  const { node, send, poll } = await started();
  await send(command(fields));
  node.mine();
  expect((await poll(command(fields))).result.error.message).toContain(reason);
  expect([node.balance(PAYER), node.balance("bob")]).toEqual(["999999.99999", "0.0"]);
});

test("a gas station pays, and a test's own function runs", async () => {
  const { node, send, poll } = await started();
  node.define("free.echo.run", (_, value) => value);
  const signed = command({ sender: "station", clist: [GAS_PAYER], code: '(free.echo.run (read-msg "sum"))' });
  await send(signed);
  node.mine();
  expect((await poll(signed)).result.data).toEqual(AMOUNT);
  expect(node.balance("station")).toBe("0.999999");
});

test("a reorganisation undoes a transfer, which expires once a parent is past its ttl", async () => {
  const { node, base, send, poll } = await started();
  await send(command());
  node.mine();
  node.reorganise(1);
  expect([await poll(command()), node.balance("bob")]).toEqual([undefined, "0.0"]);
  node.advance(601_000);
  node.mine();
  expect(node.balance("bob")).toBe(AMOUNT.decimal);
  node.reorganise(1);
  node.mine();
  expect([node.balance("bob"), node.mempool.size, node.mined.length]).toEqual(["0.0", 0, 2]);

  const { hashes } = await (await fetch(`${base}/cut`)).json();
  const headers = { accept: "application/json;blockheader-encoding=object" };
  const header = await (await fetch(`${base}/chain/1/header/${hashes[1].hash}`, { headers })).json();
  expect(Math.floor(header.creationTime / 1e6)).toBe(NOW + 601);
});

test.each([
  ["504", 504, undefined],
  ["504-after", 504, "success"],
  ["lose", "lost", "success"],
  ["drop", 200, undefined],
  ["badlist", 200, "failure"],
  ["endless", 200, "success"],
])("the fault %s answers %s", async (fault, status, outcome) => {
  const { node, send, poll } = await started();
  node.fail("send", fault);
  const answer = await send(command()).catch(() => ({ status: "lost" }));
  await answer.body?.cancel();
  node.mine();
  expect([answer.status, (await poll(command()))?.result.status, node.sent.length]).toEqual([status, outcome, 1]);
});

test("it starts by hand, and funds accounts by flag and by call", async () => {
  const args = ["examples/pact/stand-in.mjs", "--port", "0", "--fund", "k:1a2b=10.5"];
  const { readyLine, stop } = await startServerProcess(process.execPath, args, /listens/);
  onTestFinished(() => stop());
  const body = JSON.stringify({ account: "bob", amount: "1" });
  const answer = await fetch(`${/http:[^,]+/.exec(readyLine)[0]}/fund`, { method: "POST", body });
  expect(await answer.json()).toEqual({ "k:1a2b": "10.5", bob: "1.0" });
});
