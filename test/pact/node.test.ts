import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { hashOf } from "../../targets/pact/command.js";
import { PactNode } from "../../targets/pact/node.js";
import { NodeAddress } from "../../targets/pact/node-address.js";
import { KADENA } from "../../targets/pact/runtimes.js";

type Reply = (response: ServerResponse, request: IncomingMessage, body: string) => void;

const HASH = hashOf("{}");
const OTHER = hashOf("other");
const COMMAND = { cmd: "{}", hash: HASH, sigs: [{ sig: "ab" }] };
const API = "/chainweb/0.0/mainnet01/chain/1/pact/api/v1";
const PLACE = { blockHeight: 7, blockHash: OTHER, blockTime: 1_900_000_000_123_999 };

let reply: Reply;
let requests: { url?: string; body: string }[];
const server = createServer(async (request, response) => {
  const body = await text(request);
  requests.push({ url: request.url, body });
  reply(response, request, body);
});
beforeAll(() => once(server.listen(0, "127.0.0.1"), "listening"));
afterAll(() => {
  server.closeAllConnections();
  server.close();
});

function nodeThat(replies: Reply, { user = "", path = "", timeoutMs = 30_000, runtime = KADENA } = {}): PactNode {
  [reply, requests] = [replies, []];
  const address = new NodeAddress(`http://${user}127.0.0.1:${(server.address() as AddressInfo).port}${path}`, "node");
  return new PactNode({ address, network: "mainnet01", chain: "1" }, runtime, timeoutMs);
}

const says =
  (status: number, body: string): Reply =>
  (response) =>
    response.writeHead(status).end(body);
const gives = (json: unknown): Reply => says(200, JSON.stringify(json));
const success = (changes = {}) => ({
  reqKey: HASH,
  gas: 736,
  result: { status: "success", data: "Write succeeded" },
  continuation: null,
  metaData: PLACE,
  ...changes,
});
const failure = (message: string, changes = {}) =>
  success({ result: { status: "failure", error: { message } }, ...changes });
const invalid = (hash: string, why: string): Reply =>
  says(400, `One or more transactions were invalid: Transaction "${hash}" at index 0 failed with: ${why}`);

describe("a pre-flight", () => {
  test("is unsigned, and gives gas, data and warnings", async () => {
    const node = nodeThat(gives({ preflightResult: success(), preflightWarnings: ["old\nform"] }));
    expect(await node.preflight(COMMAND)).toEqual({
      kind: "executed",
      succeeded: true,
      gas: 736,
      data: "Write succeeded",
      events: [],
      warnings: ["old form"],
    });
    const body = JSON.stringify({ ...COMMAND, sigs: [] });
    expect(requests).toEqual([{ url: `${API}/local?preflight=true&signatureVerification=false`, body }]);
  });

  test.each<[string, Reply, object]>([
    ["a failure", gives({ preflightResult: failure("No funds") }), { succeeded: false, reason: "No funds" }],
    ["a parse error", gives(failure("Expected: )")), { kind: "executed", succeeded: false }],
    ["bad metadata", says(400, 'Metadata validation failed: ["Chain id mismatch"]'), { kind: "refused" }],
    ["a fault in the node", says(400, "Execution failed: database is locked"), { kind: "unknown" }],
    ["the node's timeout", gives("Transaction timed out"), { kind: "unknown" }],
    ["a success that bought no gas", gives(success()), { kind: "unknown" }],
    ["another key", gives({ preflightResult: success({ reqKey: OTHER }) }), { kind: "unknown" }],
    ["negative gas", gives({ preflightResult: success({ gas: -1 }) }), { kind: "unknown" }],
  ])("with %s", async (_, replies, outcome) =>
    expect(await nodeThat(replies).preflight(COMMAND)).toMatchObject(outcome),
  );
});

test("a read keeps every digit, and takes no bare number", async () => {
  const data =
    '[1.50,1.0e-8,9007.199254740991,0.10000000000000000001,{"int":9007199254740993},"\\" 1.00000000000000000001"]';
  const node = nodeThat((response, _, body) => {
    response.end(`{"reqKey":"${JSON.parse(body).hash}","gas":1,"result":{"status":"success","data":${data}}}`);
  });
  expect(await node.read("(f)")).toMatchObject({
    data: [
      1.5,
      1e-8,
      { decimal: "9007.199254740991" },
      { decimal: "0.10000000000000000001" },
      { int: "9007199254740993" },
      '" 1.00000000000000000001',
    ],
  });
  expect(await node.read("(f)", { n: 1 as never })).toEqual({
    kind: "refused",
    reason: expect.stringContaining("bare number"),
  });
  expect(requests).toHaveLength(1);
});

test.each<[string, string, Reply]>([
  ["accepted", "its key", gives({ requestKeys: [HASH] })],
  ["duplicate", "a mined command", invalid(HASH, "Transaction already exists on chain")],
  ["duplicate", "older words", says(400, `Validation failed for hash "${HASH}": Transaction already exists on chain`)],
  ["refused", "a refusal", invalid(HASH, "Transaction time-to-live is expired")],
  ["unknown", "another's refusal", invalid(OTHER, "Transaction time-to-live is expired")],
  ["unknown", "another key", gives({ requestKeys: [OTHER] })],
  ["unknown", "a proxy's 400", says(400, "<h1>Bad Request</h1>")],
  ["unknown", "a 504", says(504, "")],
  ["unknown", "a lost connection", (response) => response.destroy()],
])("a send is %s after %s", async (kind, _, replies) => {
  expect((await nodeThat(replies).send(COMMAND)).kind).toBe(kind);
  expect(requests).toEqual([{ url: `${API}/send`, body: JSON.stringify({ cmds: [COMMAND] }) }]);
});

describe("a poll", () => {
  test("gives the block, the events and the continuation", async () => {
    const extras = { events: [{ name: "TRANSFER" }], continuation: { step: 0 } };
    const outcome = await nodeThat(gives({ [HASH]: success(extras) })).poll(HASH, 6);
    const block = { height: 7, hash: OTHER, timeMs: 1_900_000_000_123 };
    expect(outcome).toMatchObject({ kind: "mined", succeeded: true, gas: 736, block, ...extras });
    expect(requests[0]?.url).toBe(`${API}/poll?confirmationDepth=6`);
  });

  test.each<[string, string, unknown]>([
    ["absent", "an empty map", {}],
    ["mined", "a failure in a block, whatever it says", { [HASH]: failure("badlisted") }],
    ["badlisted", "no block", { [HASH]: failure("Transaction is badlisted because", { metaData: null }) }],
    ["unknown", "a success in no block", { [HASH]: success({ metaData: null }) }],
    ["unknown", "another entry", { [OTHER]: success({ reqKey: OTHER }) }],
    ["unknown", "another result", { [HASH]: success({ reqKey: OTHER }) }],
    ["unknown", "a proxy's JSON", { error: "rate limit" }],
    ["unknown", "a list", []],
    ["unknown", "null", null],
  ])("is %s after %s", async (kind, _, json) => expect((await nodeThat(gives(json)).poll(HASH, 0)).kind).toBe(kind));
});

describe("the confirmed block", () => {
  const blocks = [0, 1, 2, 3].map((height) => ({
    height,
    hash: hashOf(`${height}`),
    parent: hashOf(`${height - 1}`),
    creationTime: (1_900_000_000 + 30 * height) * 1e6,
  }));
  const chain =
    (changes = {}): Reply =>
    (response, { url, headers }) => {
      const block = { ...blocks.find(({ hash }) => url?.endsWith(`/chain/1/header/${hash}`)), ...changes };
      const header = headers.accept === "application/json;blockheader-encoding=object" ? block : "AAAA";
      const cut = { hashes: { 0: blocks[1], 1: blocks[3] } };
      response.end(JSON.stringify(url === "/chainweb/0.0/mainnet01/cut" ? cut : header));
    };

  test.each([
    [0, 3, 1_900_000_090_000],
    [2, 1, 1_900_000_030_000],
    [9, 0, 1_900_000_000_000],
  ])("at depth %i has height %i", async (depth, height, timeMs) => {
    const block = { kind: "block", height, hash: hashOf(`${height}`), timeMs };
    expect(await nodeThat(chain()).confirmedBlock(depth)).toEqual(block);
  });

  test.each([{ height: 3 }, { hash: OTHER }, { parent: "../../cut" }, { creationTime: "soon" }])(
    "is unknown if headers have %j",
    async (changes) => expect((await nodeThat(chain(changes)).confirmedBlock(1)).kind).toBe("unknown"),
  );
});

describe("any call", () => {
  const endless: Reply = (response) => {
    const write = () => response.write(" ".repeat(1 << 20));
    response.on("drain", write);
    write();
  };

  test.each<[string, Reply]>([
    ["larger than 4 MiB", endless],
    ["nested over 64 deep", says(200, "[".repeat(100_000))],
    ["over 200000 values", says(200, `[${"0,".repeat(200_001)}0]`)],
    ["is not JSON", says(200, "")],
    ["not followed", (response) => response.writeHead(307, { location: "/elsewhere" }).end()],
  ])("is unknown where the answer is %s", async (reason, replies) => {
    const outcome = await nodeThat(replies).poll(HASH, 0);
    expect(outcome).toEqual({ kind: "unknown", reason: expect.stringContaining(reason) });
    expect(requests).toHaveLength(1);
  });

  test("bears a long string of escapes", async () => {
    const result = { status: "success", data: "\n".repeat(2_000_000) };
    expect((await nodeThat(gives({ [HASH]: success({ result }) })).poll(HASH, 0)).kind).toBe("mined");
  });

  test("ends at its timeout, also in mid-answer and with a fetch that ignores it", async () => {
    for (const runtime of [KADENA, { ...KADENA, fetch: () => new Promise<never>(() => {}) }]) {
      const node = nodeThat((response) => response.write("{"), { timeoutMs: 50, runtime });
      expect(await node.send(COMMAND)).toEqual({ kind: "unknown", reason: "the node did not answer in 50ms" });
    }
  });

  test("ends at its signal, and then sends nothing", async () => {
    const controller = new AbortController();
    const node = nodeThat(() => controller.abort(), { path: "/stopped" });
    for (let call = 0; call < 2; call++) expect((await node.send(COMMAND, controller.signal)).kind).toBe("unknown");
    expect(requests.filter(({ url }) => url?.startsWith("/stopped"))).toHaveLength(1);
  });

  test("carries the URL's credentials, and shows none", async () => {
    const place = { user: "me:p%40ss@", path: "/path-token/?key=query-token" };
    const echo: Reply = (response, { url, headers }) => {
      response.writeHead(502).end(`${url}\n${headers.authorization} p@ss \u001b[2J`);
    };
    const outcome = await nodeThat(echo, place).poll(HASH, 0);
    expect(requests.at(-1)?.url).toBe(`/path-token${API}/poll?key=query-token&confirmationDepth=0`);
    const reason = `the node answered 502: /***${API}/poll?key=***&confirmationDepth=0 Basic *** *** [2J`;
    expect(outcome).toEqual({ kind: "unknown", reason });

    const runtime = { ...KADENA, fetch: (url: unknown) => Promise.reject(new Error(`no route to ${url}`)) };
    const failed = await nodeThat(echo, { ...place, runtime }).poll(HASH, 0);
    expect(failed).toEqual({ kind: "unknown", reason: "the call to the node failed" });
  });
});
