import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { fromJson, toJson } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { chromium } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { FULL_TOKEN, READ_TOKEN, startSecuredSidecar } from "../support/secrets.js";
import { startSidecar } from "../support/sidecar.js";

export const T = Date.parse("2030-01-01T00:00:00Z");
export const iso = (ms) => new Date(ms).toISOString();

const METHODS = [SchedulerService, FireService, JobService].flatMap((service) => service.methods);

let launched: ReturnType<typeof chromium.launch> | undefined;
afterAll(async () => (await launched)?.close());

/** A page that fails the test on a console error, a CSP violation or a request to another origin. */
export async function openPage(origin, contextOptions) {
  launched ??= chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() });
  const context = await (await launched).newContext({
    baseURL: origin,
    locale: "en-GB",
    timezoneId: "UTC",
    ...contextOptions,
  });
  const page = await context.newPage();
  const faults = [];
  const allowed = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  // Chromium reports CSP violations here too.
  page.on(
    "console",
    (message) => message.type() === "error" && faults.push(`${message.text()} ${message.location().url}`),
  );
  page.on(
    "request",
    (request) => new URL(request.url()).origin !== origin && faults.push(`requested ${request.url()}`),
  );
  onTestFinished(async () => {
    const unexpected = faults.filter((fault) => !allowed.some((pattern) => pattern.test(fault)));
    await context.close();
    expect(unexpected).toEqual([]);
  });
  /** Chromium logs each refused or failed call as an error: name those that the test provokes. */
  const allowErrors = (pattern) => allowed.push(pattern);
  return { page, allowErrors };
}

/** The API with full rights, in protobuf JSON. */
function apiOf(baseUrl) {
  const transport = createConnectTransport({ baseUrl, httpVersion: "1.1" });
  const headers = { authorization: `Bearer ${FULL_TOKEN}` };
  const call = async (name, request = {}) => {
    const method = METHODS.find((candidate) => candidate.name === name);
    const response = await createClient(method.parent, transport)[method.localName](fromJson(method.input, request), {
      headers,
    });
    return toJson(method.output, response, { alwaysEmitImplicit: true });
  };
  /** Answers each fire with the ack that `answer` returns, such as `{ error, permanent }`. Resolves once it is live. */
  const subscribe = async (answer = () => ({}), request = {}) => {
    const { input, output } = FireService.method.subscribe;
    const abort = new AbortController();
    const close = () => abort.abort();
    onTestFinished(close);
    const stream = createClient(FireService, transport).subscribe(fromJson(input, request), {
      headers,
      signal: abort.signal,
    });
    const messages = stream[Symbol.asyncIterator]();
    await messages.next();
    const work = async () => {
      for await (const message of { [Symbol.asyncIterator]: () => messages }) {
        const { fires = [] } = toJson(output, message);
        if (fires.length > 0) await call("Ack", { acks: fires.map((fire) => ({ fireId: fire.id, ...answer(fire) })) });
      }
    };
    work().catch((error) => {
      if (!abort.signal.aborted) throw error;
    });
    return { close };
  };
  return { call, subscribe, tick: (nowMs) => call("Tick", { now: iso(nowMs), maxBatch: 10_000 }) };
}

/** A proxy that passes on each call of the RPCs in `cut`, and then breaks the connection instead of answering. */
async function startProxy(target) {
  const cut = new Set();
  const server = createServer((request, response) => {
    const onward = httpRequest(target + request.url, { method: request.method, headers: request.headers }, (answer) => {
      if (cut.has(request.url.split("/").at(-1))) response.destroy();
      else answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    request.pipe(onward.on("error", () => response.destroy()));
    response.on("close", () => onward.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, cut };
}

/**
 * The built sidecar and a blank page for it, on a manual clock at T unless `at` is null. With a `role` of
 * "write", "read" or "public" the sidecar takes tokens and the page has that role; with "none" it must sign in.
 * With `proxied`, the answers of the RPCs that are added to `cut` are lost. Other options go to Playwright's newContext.
 */
export async function startConsole({ at = T, role, flags = [], store = "memory", proxied, ...contextOptions } = {}) {
  const allFlags = [
    ...flags,
    ...(at === null ? [] : ["--manual-clock", iso(at)]),
    ...(role === "public" ? ["--public-console"] : []),
  ];
  const sidecar = await (role ? startSecuredSidecar : startSidecar)({ store, flags: allFlags });
  const { url, cut } = proxied ? await startProxy(sidecar.url) : sidecar;
  const { page, allowErrors } = await openPage(url, contextOptions);
  const token = { write: FULL_TOKEN, read: READ_TOKEN }[role];
  if (token) await page.addInitScript((value) => sessionStorage.setItem("tocsin.token", value), token);
  return { sidecar, page, allowErrors, cut, ...apiOf(sidecar.url) };
}

/** Holds the page's calls of an RPC back, until the returned function is called. */
export async function hold(page, name) {
  let release = () => {};
  const released = new Promise((resolve) => {
    release = resolve;
  });
  await page.route(`**/${name}`, (route) => released.then(() => route.continue()));
  return release;
}
