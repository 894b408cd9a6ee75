import { request as httpRequest } from "node:http";
import { buffer, json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { hourly } from "../support/jobs.js";
import { pathOf, serve, startApp } from "./handler-support.js";

describe("a foreign page", () => {
  test.each([
    [{ "sec-fetch-site": "cross-site" }, 403],
    [{ "sec-fetch-site": "same-site", origin: "https://blog.app.example" }, 403],
    [{ origin: "http://other.example", "x-forwarded-host": "other.example" }, 403],
    [{ origin: "http://127.0.0.1:1" }, 403],
    [{ origin: "null" }, 403],
    [{ "content-type": "text/plain" }, 415],
    [{ "content-type": "text/plain; application/json" }, 415],
    [{ "content-type": "application/x-www-form-urlencoded" }, 415],
    [{ "content-type": "multipart/form-data; boundary=x" }, 415],
  ])("cannot call with %j", async (headers, status) => {
    const { post, direct } = await startApp();
    expect((await post("PutJob", JSON.stringify({ job: hourly() }), headers)).status).toBe(status);
    expect(await direct("ListJobs")).toEqual({});
  });

  test.each(["GET", "OPTIONS"])("gets nothing by %s, and no CORS header", async (method) => {
    const { post } = await startApp();
    const response = await post("ListJobs", null, {}, { method });
    expect(response.status).toBe(405);
    expect([...response.headers.keys()].join()).not.toContain("access-control");
  });
});

test("the app's own page can call, also through a proxy that rewrites Host", async () => {
  const plain = await startApp();
  expect((await plain.post("ListJobs", "{}", { origin: plain.origin })).status).toBe(200);

  const app = await startApp({ origin: "http://intranet:8080/" });
  const proxy = await serve((request, response) => {
    const { host, ...headers } = request.headers;
    const onward = httpRequest(app.origin + request.url, { method: request.method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(onward);
  });
  const statusWith = async (headers) => {
    const init = {
      method: "POST",
      body: "{}",
      headers: { "content-type": "application/json", cookie: "read", ...headers },
    };
    return (await fetch(`${proxy}/api/tocsin${pathOf("ListJobs")}`, init)).status;
  };
  expect(await statusWith({ origin: "https://app.example", "sec-fetch-site": "same-origin" })).toBe(200);
  expect(await statusWith({ origin: "http://intranet:8080" })).toBe(200);
  expect(await statusWith({ origin: "http://intranet:8081" })).toBe(403);
});

describe("toNodeListener", () => {
  const behind = (step) => (listener) => async (request, response) => {
    await step(request);
    listener(request, response);
  };

  test("works under a mount path, and shows authorize what middleware has added", async () => {
    const { as } = await startApp({
      middleware: behind((request) =>
        Object.assign(request, { originalUrl: request.url, url: request.url.replace("/api/tocsin", ""), role: "read" }),
      ),
      authorize: (_, { nodeRequest }) => nodeRequest.role,
    });
    expect(await as()("GetSession")).toMatchObject({ role: "ROLE_READ" });
  });

  test.each([json, buffer])("takes the body that a parser has left (%#)", async (parse) => {
    const middleware = behind(async (request) => Object.assign(request, { body: await parse(request) }));
    const { as } = await startApp({ middleware });
    const job = hourly({ payload: { text: "é😀" } });
    expect((await as("write")("PutJob", { job })).job.payload).toEqual(job.payload);
  });

  test("says so if the body is gone", async () => {
    const { as } = await startApp({ middleware: behind(buffer) });
    await expect(as("write")("ListJobs")).rejects.toThrow("mount Tocsin's handler before it");
  });

  test("names the basePath when a request misses it", async () => {
    const { as, origin } = await startApp();
    await expect(as("write", { baseUrl: origin })("ListJobs")).rejects.toThrow('under the basePath "/api/tocsin"');
  });
});
