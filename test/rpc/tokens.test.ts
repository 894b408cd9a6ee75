import { once } from "node:events";
import { readdirSync } from "node:fs";
import { request } from "node:http";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import {
  createConnectTransport,
  createGrpcTransport,
  createGrpcWebTransport,
  Http2SessionManager,
} from "@connectrpc/connect-node";
import { expect, onTestFinished, test } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { tokensIn } from "../../core/secret-files.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { mayCall, roleOf } from "../../server/rpc/auth/roles.js";
import { Tokens } from "../../server/rpc/auth/tokens.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { FULL_TOKEN, mountSecret, READ_TOKEN, startSecuredSidecar } from "../support/secrets.js";

/** Kept apart from the server's table, so that opening an RPC to readers takes two deliberate changes. */
const READS = new Set([
  ...["NextFire", "MissedCount", "ListDeadlines", "GetStatus", "Watch", "ListFires", "GetFire"],
  ...["GetJob", "ListJobs", "GetBatch", "ListBatches", "Check", "List", "ServerReflectionInfo"],
  ...["GetSession", "GetOverview", "GetZoneData", "ListTargets"],
  ...["GroupFailures", "ListTopics", "ExplainJob", "ListJobEvents"],
]);

async function everyMethod() {
  const generated = new URL("../../gen/", import.meta.url);
  const files = readdirSync(generated, { recursive: true }).filter((name) => name.endsWith("_pb.ts"));
  const modules = await Promise.all(files.map((name) => import(new URL(name, generated).href)));
  return modules.flatMap(Object.values).flatMap((value) => (value.kind === "service" ? value.methods : []));
}

const bearer = (token) => (token === undefined ? {} : { authorization: `Bearer ${token}` });

function connectTo(baseUrl, createTransport = createGrpcTransport) {
  const sessionManager = new Http2SessionManager(baseUrl);
  onTestFinished(() => sessionManager.abort());
  return createTransport({ baseUrl, sessionManager, httpVersion: "2" });
}

/** How access to an RPC is decided for an empty request: a refusal's name, or "admitted". */
async function verdict(transport, method, token) {
  const abort = new AbortController();
  const input = method.methodKind === "bidi_streaming" || method.methodKind === "client_streaming" ? streamOf({}) : {};
  try {
    const options = { headers: bearer(token), signal: abort.signal };
    const response = createClient(method.parent, transport)[method.localName](input, options);
    await (response[Symbol.asyncIterator]?.().next() ?? response);
    return "admitted";
  } catch (reason) {
    const { code, metadata } = ConnectError.from(reason);
    if (metadata.keys().next().done) throw reason;
    return code === Code.Unauthenticated || code === Code.PermissionDenied ? Code[code] : "admitted";
  } finally {
    abort.abort();
  }
}

async function* streamOf(message) {
  yield message;
}

async function post(url, headers, path = "/tocsin.v1.SchedulerService/GetStatus") {
  const sent = request(url + path, { method: "POST", headers: { "content-type": "application/json", ...headers } });
  const [response] = await once(sent.end("{}"), "response");
  return response.resume();
}

const statusWith = async (url, token) => (await post(url, bearer(token))).statusCode;

test.each([
  ["gRPC", createGrpcTransport],
  ["gRPC-Web", createGrpcWebTransport],
  ["Connect", createConnectTransport],
])("every RPC needs the right token over %s", async (_, createTransport) => {
  const sidecar = await startSecuredSidecar();
  const transport = connectTo(sidecar.url, createTransport);
  const methods = await everyMethod();
  expect(methods.length).toBeGreaterThanOrEqual(33);
  for (const method of methods) {
    const tokens = [undefined, "wrong-s3cret", READ_TOKEN, FULL_TOKEN];
    const verdicts = await Promise.all(tokens.map((token) => verdict(transport, method, token)));
    const forReader = READS.has(method.name) ? "admitted" : "PermissionDenied";
    expect(verdicts, String(method)).toEqual(["Unauthenticated", "Unauthenticated", forReader, "admitted"]);
  }
  expect(JSON.stringify(sidecar.log)).not.toContain("s3cret");
});

test("with --public-console, only the RPCs about jobs and their fires need no token", async () => {
  const transport = connectTo((await startSecuredSidecar({ flags: ["--public-console"] })).url);
  const admitted = [];
  for (const method of await everyMethod()) {
    const [anyone, reader] = await Promise.all(
      [undefined, READ_TOKEN].map((token) => verdict(transport, method, token)),
    );
    if (anyone !== "Unauthenticated") admitted.push(`${method.parent.name}.${method.name}`);
    expect(reader, String(method)).toBe(READS.has(method.name) ? "admitted" : "PermissionDenied");
  }
  expect(admitted.sort()).toEqual([
    "ConsoleService.GetSession",
    "ConsoleService.GetZoneData",
    ...["GetFire", "ListFires", "Watch"].map((name) => `FireService.${name}`),
    ...["GetBatch", "GetJob", "ListBatches", "ListJobs"].map((name) => `JobService.${name}`),
  ]);
});

test("an RPC that nobody has listed is closed to readers", () => {
  expect(mayCall("read", { parent: SchedulerService, name: "GetAnything" })).toBe(false);
});

test("only a whole token after Bearer counts", async () => {
  const { url } = await startSecuredSidecar();
  const near = ["", "Bearer", FULL_TOKEN, `Basic ${FULL_TOKEN}`, `Bearer ${FULL_TOKEN}x`, "Bearer full"];
  for (const authorization of [...near, `Bearer ${FULL_TOKEN.toUpperCase()}`]) {
    const { statusCode, headers } = await post(url, { authorization });
    expect([statusCode, headers["www-authenticate"]], authorization).toEqual([401, "Bearer"]);
  }
  expect((await post(url, { authorization: `bearer  ${FULL_TOKEN}` })).statusCode).toBe(200);
  expect((await post(url, {}, "/unknown")).statusCode).toBe(401);
  expect((await post(url, { ...bearer(FULL_TOKEN), host: "tocsin.example" })).statusCode).toBe(200);
  expect((await post(url, { ...bearer(FULL_TOKEN), origin: "https://site.example" })).statusCode).toBe(403);
});

test("a caller is refused although its body never comes", async () => {
  const { url } = await startSecuredSidecar();
  const headers = { "content-type": "application/json", "content-length": 1000 };
  const sent = request(`${url}/tocsin.v1.SchedulerService/Arm`, { method: "POST", headers });
  sent.flushHeaders();
  const [response] = await once(sent, "response");
  expect(response.statusCode).toBe(401);
  sent.destroy();
});

test("rotation keeps the streams of a token that stays, and ends those of one that goes", async () => {
  const { url, rotate } = await startSecuredSidecar();
  const transport = connectTo(url);
  const open = async (name, token) => {
    const stream = createClient(FireService, transport)[name]({}, { headers: bearer(token) });
    const messages = stream[Symbol.asyncIterator]();
    await messages.next();
    return messages;
  };
  const [subscriber, watcher] = [await open("subscribe", FULL_TOKEN), await open("watch", READ_TOKEN)];

  await rotate({ full: `new\n${FULL_TOKEN}\n`, read: READ_TOKEN });
  const bundles = [{ source: "s", claims: [{ id: "c", expiresAt: { seconds: 1n } }] }];
  await createClient(SchedulerService, transport).arm({ bundles }, { headers: bearer("new") });
  expect((await subscriber.next()).value.fires).toHaveLength(1);

  await rotate({ full: "new", read: "new-reader" });
  for (const messages of [subscriber, watcher]) {
    const rest = async () => {
      while (!(await messages.next()).done);
    };
    await expect(rest()).rejects.toMatchObject({
      code: Code.Unauthenticated,
      rawMessage: expect.stringContaining("revoked"),
    });
  }
  expect([await statusWith(url, FULL_TOKEN), await statusWith(url, "new")]).toEqual([401, 200]);
});

test.each([
  ["is emptied", { full: "\n" }],
  ["vanishes", {}],
  ["is garbled", { full: `${FULL_TOKEN}\nan s3cret\n` }],
])("a token file that %s admits nobody until it is mended", async (_, files) => {
  const { url, rotate, log } = await startSecuredSidecar();
  expect(await rotate({ read: READ_TOKEN, ...files })).toMatchObject({
    level: "error",
    problem: expect.stringMatching(/^--token-file: /),
  });
  const statuses = await Promise.all([undefined, "", FULL_TOKEN, READ_TOKEN].map((token) => statusWith(url, token)));
  expect(statuses).toEqual([401, 401, 401, 200]);
  await rotate({ full: FULL_TOKEN, read: READ_TOKEN });
  expect(await statusWith(url, FULL_TOKEN)).toBe(200);
  expect(JSON.stringify(log)).not.toContain("s3cret");
});

test.each(["a\nb", "\uFEFFa\r\nb\r\n", "\n a \t\n\n\nb  \n\n", "a\rb\r", "# since May\na\n#\n#old\nb"])(
  "%j holds two tokens",
  (text) => expect(tokensIn(text)).toEqual(["a", "b"]),
);

test("a handler learns its caller's role, and a token in both files only reads", async () => {
  const secret = mountSecret({ full: "a\nboth", read: "b\nboth" });
  const tokens = new Tokens(...["full", "read"].map((field) => ({ field, path: secret.path(field) })));
  const listener = await listen({
    address: parseListenAddress("127.0.0.1:0"),
    routes: (router) => router.rpc(SchedulerService.method.getStatus, (_, context) => ({ version: roleOf(context) })),
    security: { tokens },
    isReady: () => true,
    logger: silentLogger,
  });
  onTestFinished(() => listener.close());
  const client = createClient(SchedulerService, connectTo(listener.url));
  const answers = await Promise.all(
    ["a", "b", "both"].map((token) => client.getStatus({}, { headers: bearer(token) })),
  );
  expect(answers.map(({ version }) => version)).toEqual(["full", "read", "read"]);
});
