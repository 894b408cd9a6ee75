import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { inspect } from "node:util";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test } from "vitest";
import { createClient, httpTarget, PermanentError } from "../../targets/client.js";
import { startServer, T } from "../support/server.js";
import { KEY, ODD_ID, run } from "./support.js";

const SECRET = `whsec_${Buffer.from(KEY).toString("base64")}`;

async function receiver(answer: RequestListener = (_, response) => response.end("ok"), server = createServer()) {
  const calls = [];
  server.on("request", async (request, response) => {
    calls.push({ headers: request.headers, body: Buffer.concat(await request.toArray()).toString() });
    answer(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { calls, url: `http://127.0.0.1:${server.address().port}/hook` };
}

test("the Standard Webhooks library accepts the signature, and any id arrives as data", async () => {
  const { url, calls } = await receiver();
  const payload = { name: "Zoë" };
  expect(await run(httpTarget({ url, secret: SECRET }), { id: ODD_ID, payload })).toEqual({ status: 200, body: "ok" });
  const [{ headers, body }] = calls;
  expect(new Webhook(SECRET).verify(body, headers)).toEqual(payload);
  expect(headers).toMatchObject({ "webhook-id": KEY, "idempotency-key": KEY });
  expect(decodeURIComponent(headers["tocsin-fire-job-id"])).toBe(ODD_ID);
});

test.each([
  [307, { location: "/elsewhere" }, undefined],
  [410, {}, undefined],
  [429, { "retry-after": "120" }, 120_000],
  [503, { "retry-after": "9".repeat(400) }, 86_400_000],
  [503, { "retry-after": "Fri, 01 Jan 2100 00:00:00 GMT" }, 86_400_000],
  [500, { "retry-after": "soon" }, undefined],
])("status %i fails after one request (%#)", async (status, headers, backoffMs) => {
  const { url, calls } = await receiver((_, response) => response.writeHead(status, headers).end("no"));
  const error = await run(httpTarget({ url }));
  expect(error).toMatchObject({ result: { status, body: "no" }, backoffMs });
  expect([error instanceof PermanentError, calls.length]).toEqual([status === 410, 1]);
});

test("an endless or unfinished body does not undo a success", async () => {
  const endless = await receiver((_, response) => {
    const write = () => response.write(Buffer.alloc(65_536));
    response.on("drain", write);
    write();
  });
  expect(await run(httpTarget({ url: endless.url }))).toEqual({ status: 200, body: "\0".repeat(4096) });
  const slow = await receiver((_, response) => response.write("so far"));
  expect(await run(httpTarget({ url: slow.url }))).toEqual({ status: 200, body: "so far" });
});

test("silence fails at the timeout, which a job's own replaces", async () => {
  const silent = await receiver(() => {});
  expect((await run(httpTarget({ url: silent.url, timeout: 20 }))).message).toMatch(/timeout of 20ms/);
  const { url } = await receiver((_, response) => setTimeout(() => response.end(), 30));
  expect(await run(httpTarget({ url, timeout: 1 }), { timeout: { seconds: 60n } })).toMatchObject({ status: 200 });
});

test("a secret path shows neither in a dry run nor in an answer", async () => {
  const { url } = await receiver((request, response) => response.writeHead(404).end(`Cannot POST ${request.url}`));
  const target = httpTarget({ url: `${url}/hush`, secretPath: true });
  expect((await run(target, { dryRun: true })).url).toBe(new URL(url).origin);
  expect((await run(target)).result.body).toBe("Cannot POST /****/****");
});

test("no secret shows in a dry run, an answer that repeats the request, or an error", async () => {
  const { url, calls } = await receiver((request, response) => {
    if (calls.length > 1) request.socket.destroy();
    else response.writeHead(400).end(`${request.url} ${request.headers["x-key"]} ${request.headers.authorization}`);
  });
  const target = httpTarget({
    url: `${url.replace("//", "//hush1:hush2@")}?key=hush3`,
    headers: { "X-Key": "Bearer hush4" },
  });
  const dry = await run(target, { dryRun: true });
  expect([dry.method, dry.url, calls]).toEqual(["POST", url, []]);
  const [echoed, broken] = [await run(target), await run(target)];
  expect(calls[0].headers.authorization).toBe(`Basic ${btoa("hush1:hush2")}`);
  expect(echoed.result.body).toMatch(/^\/hook\?key=[* ]+$/);
  expect(broken.message).toMatch(/^no answer/);
  expect(inspect([dry, echoed, broken])).not.toContain("hush");
});

test("a private authority is trusted only through caFile", async () => {
  const path = (name: string) => `test/support/certificates/${name}`;
  const server = createTlsServer({ cert: readFileSync(path("server.crt")), key: readFileSync(path("server.key")) });
  const url = (await receiver(undefined, server)).url.replace("http", "https");
  expect((await run(httpTarget({ url }))).message).toMatch(/certificate/);
  expect(await run(httpTarget({ url, caFile: path("ca.crt") }))).toMatchObject({ status: 200 });
});

test.each([
  ["url", "ftp://hush@127.0.0.1"],
  ["method", "CONNECT"],
  ["headers", { a: "hush\nhush" }],
  ["headers", { "Content-Length": "1" }],
  ["secret", "hush hush"],
  ["secretFile", "hush"],
  ["timeout", 0],
])("a bad %s is refused at once, and not quoted", (name, value) => {
  expect(() => httpTarget({ url: "http://127.0.0.1", [name]: value })).toThrow(new RegExp(`^\\S+ ${name}(?!.*hush)`));
});

test("a subscription takes the topics of its targets", async () => {
  const server = await startServer();
  const { url, calls } = await receiver();
  const client = createClient({ address: server.url });
  await client.subscribe(httpTarget({ url }), { targets: [{ name: "mail", kind: "http" }] }).ready;
  await server.arm([{ id: "trial", ttlSeconds: 1 }], { topic: "target:mail" });
  await server.tick(T + 1000);
  await expect.poll(() => calls[0]?.headers["tocsin-fire-claim-id"], { timeout: 10_000 }).toBe("trial");
  await client.close();
  expect((await server.call("ListTargets")).targets).toMatchObject([{ name: "mail", kind: "TARGET_KIND_HTTP" }]);
});
