import { once } from "node:events";
import { request } from "node:https";
import { connect } from "node:net";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { expect, onTestFinished, test } from "vitest";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import {
  FULL_TOKEN,
  MUTUAL_TLS_FLAGS,
  mountSecret,
  pem,
  pemPath,
  startSecuredSidecar,
  TLS_FLAGS,
} from "../support/secrets.js";
import { startSidecar } from "../support/sidecar.js";

const ca = pem("ca.crt");
const identity = (name) => ({ cert: pem(`${name}.crt`), key: pem(`${name}.key`) });
const start = (flags) => startSidecar({ store: "memory", flags });

async function overHttp1(url, { headers, ...tls } = {}) {
  const options = { method: "POST", agent: false, ca, headers: { "content-type": "application/json", ...headers } };
  const sent = request(`${url}/tocsin.v1.SchedulerService/GetStatus`, { ...options, ...tls });
  const [response] = await once(sent.end("{}"), "response");
  return response.resume().statusCode;
}

function overHttp2(baseUrl, tls) {
  const sessionManager = new Http2SessionManager(baseUrl, {}, { ca, ...tls });
  onTestFinished(() => sessionManager.abort());
  return createClient(SchedulerService, createGrpcTransport({ baseUrl, sessionManager }));
}

test("one port serves both versions of HTTP over TLS, and nothing in plain text", async () => {
  const { url, port, logged, stop } = await start(TLS_FLAGS);
  expect(url).toBe(`https://127.0.0.1:${port}`);
  await expect(fetch(`http://127.0.0.1:${port}/`)).rejects.toThrow();
  expect(await logged(({ msg }) => msg === "a TLS handshake failed")).toHaveProperty("reason", "ERR_SSL_HTTP_REQUEST");
  const silent = connect(port, "127.0.0.1").on("error", () => {});
  expect(await overHttp1(url)).toBe(200);
  expect(await overHttp1(url, { ALPNProtocols: ["http/1.1"] })).toBe(200);
  expect((await overHttp2(url).getStatus({})).version).not.toBe("");
  expect(await stop("SIGTERM")).toBe(0);
  silent.destroy();
});

test("mutual TLS admits only its authority's certificates, and no page of another site", async () => {
  const { url } = await start(MUTUAL_TLS_FLAGS);
  await expect(overHttp1(url)).rejects.toThrow();
  await expect(overHttp1(url, identity("other-client"))).rejects.toThrow();
  expect(await overHttp1(url, identity("client"))).toBe(200);
  expect((await overHttp2(url, identity("client")).getStatus({})).version).not.toBe("");
  expect(await overHttp1(url, { ...identity("client"), headers: { origin: url } })).toBe(200);
  expect(await overHttp1(url, { ...identity("client"), headers: { origin: "https://site.example" } })).toBe(403);
});

test("with tokens and mutual TLS, a caller needs both", async () => {
  const { url } = await startSecuredSidecar({ flags: MUTUAL_TLS_FLAGS });
  const headers = { authorization: `Bearer ${FULL_TOKEN}` };
  await expect(overHttp1(url, { headers })).rejects.toThrow();
  expect(await overHttp1(url, identity("client"))).toBe(401);
  expect(await overHttp1(url, { ...identity("client"), headers })).toBe(200);
});

test("renewed files are picked up, bad ones are not, and open connections stay", async () => {
  const asSavedOnWindows = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}\r\n`;
  const secret = mountSecret({ ...identity("server"), ca });
  const { url, logged } = await start(
    Object.entries({ cert: "cert", key: "key", "client-ca": "ca" }).map(
      ([flag, name]) => `--tls-${flag}=${secret.path(name)}`,
    ),
  );
  const early = overHttp2(url, identity("client"));
  await early.getStatus({});

  secret.swap({ cert: pem("other-server.crt"), key: pem("server.key"), ca });
  expect((await logged(({ level }) => level === "error")).problem).toContain("matching pair");
  expect(await overHttp1(url, identity("client"))).toBe(200);

  const [cert, key, otherCa] = ["other-server.crt", "other-server.key", "other-ca.crt"].map(pem).map(asSavedOnWindows);
  secret.swap({ cert, key, ca: otherCa });
  await logged(({ msg }) => msg === "certificates reloaded");
  expect(await overHttp1(url, { ca: pem("other-ca.crt"), ...identity("other-client") })).toBe(200);
  await expect(overHttp1(url, { ca: pem("other-ca.crt"), ...identity("client") })).rejects.toThrow();
  expect((await early.getStatus({})).version).not.toBe("");
});

test("an expired certificate is pointed out", async () => {
  const { log } = await start(["--tls-cert", pemPath("expired.crt"), "--tls-key", pemPath("expired.key")]);
  expect(log).toContainEqual(expect.objectContaining({ level: "warn", expiredAt: "2001-01-01T00:00:00.000Z" }));
});
