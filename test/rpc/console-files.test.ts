import { once } from "node:events";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { Tokens } from "../../server/rpc/auth/tokens.js";
import { ConsoleFiles } from "../../server/rpc/listener/console-files.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { mountSecret } from "../support/secrets.js";
import { scratch } from "../support/sidecar.js";
import { sessionOver, socketTo } from "../support/stand-in-listener.js";

const PAGE = "<!doctype html><title>Tocsin ⏰</title>";
const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; font-src 'self'; " +
  "frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

async function serveConsole(security = {}) {
  const folder = join(scratch(), "console");
  mkdirSync(join(folder, "assets"), { recursive: true });
  const files = { "index.html": PAGE, "icon.svg": "<svg/>", "assets/a-1.js": "run()", "assets/a-1.css": "p{}" };
  for (const [name, content] of Object.entries({ ...files, "../outside.js": "private" })) {
    writeFileSync(join(folder, name), content);
  }
  symlinkSync("../../outside.js", join(folder, "assets/link.js"));
  const listener = await listen({
    address: parseListenAddress("127.0.0.1:0"),
    routes: () => undefined,
    consoleFiles: ConsoleFiles.load(folder),
    security,
    isReady: () => true,
    logger: silentLogger,
  });
  onTestFinished(() => listener.close());
  const get = async (path, options = {}) => {
    const [response] = await once(request({ ...listener.address, path, ...options }).end(), "response");
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  };
  return { listener, get };
}

test("each screen's address gives the page, with no token, under a strict policy", async () => {
  const { get } = await serveConsole({ tokens: new Tokens({ field: "", path: mountSecret({ t: "t" }).path("t") }) });
  const jobs = ["a.js", "a%2Fb/edit", "%", "%00", "..%2F..", "%F0%9F%98%80"].map((id) => `/jobs/${id}`);
  for (const path of ["/", "/?window=1h", "/deadlines", "/jobs", "/jobs/", "/fires/01ab", "/topics", ...jobs]) {
    expect(await get(path), path).toMatchObject({
      status: 200,
      body: PAGE,
      headers: {
        "content-type": "text/html; charset=utf-8",
        "cache-control": "no-cache",
        "content-security-policy": POLICY,
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
      },
    });
  }
});

test.each([
  ["/assets/a-1.js", "run()", "text/javascript; charset=utf-8", "public, max-age=31536000, immutable"],
  ["/assets/a-1.css", "p{}", "text/css; charset=utf-8", "public, max-age=31536000, immutable"],
  ["/icon.svg", "<svg/>", "image/svg+xml", "no-cache"],
])("%s has its type and caching", async (path, body, type, caching) => {
  const { get } = await serveConsole();
  const headers = { "content-type": type, "cache-control": caching, "content-security-policy": POLICY };
  expect(await get(path)).toMatchObject({ status: 200, body, headers });
});

test("HEAD gives the length and no body, also over HTTP/2", async () => {
  const { get, listener } = await serveConsole();
  const headers = { "content-length": String(Buffer.byteLength(PAGE)) };
  expect(await get("/", { method: "HEAD" })).toMatchObject({ status: 200, body: "", headers });
  const session = sessionOver(await socketTo(listener));
  for (const [method, body] of Object.entries({ GET: PAGE, HEAD: "" })) {
    const stream = session.request({ ":path": "/", ":method": method });
    expect((await once(stream, "response"))[0]).toMatchObject({ ":status": 200, ...headers });
    expect(await text(stream)).toBe(body);
  }
});

test("nothing else is served", async () => {
  const { get } = await serveConsole();
  const outside = ["/../outside.js", "/assets/../../outside.js", "/assets/..%2F..%2Foutside.js", "/assets/link.js"];
  for (const path of [...outside, "/assets/", "/assets/old.js", "/healthz", "/jobsite"]) {
    expect(await get(path), path).toMatchObject({ status: 404, body: expect.stringContaining("there is no RPC") });
  }
  expect(await get("/typo", { headers: { accept: "text/html" } })).toMatchObject({ status: 404, body: PAGE });
  for (const method of ["POST", "PUT", "DELETE", "OPTIONS"]) expect((await get("/", { method })).status).toBe(404);
});

test("another site's name or page is refused", async () => {
  const { get } = await serveConsole();
  for (const headers of [{ host: "site.example" }, { origin: "https://site.example" }]) {
    expect((await get("/", { headers })).status).toBe(403);
  }
});

test("a folder without a build is no console", () => {
  expect(ConsoleFiles.load(scratch())).toBeUndefined();
});
