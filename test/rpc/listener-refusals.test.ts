import { gzipSync } from "node:zlib";
import { Code, createClient } from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";
import * as connect from "@connectrpc/connect/protocol-connect";
import * as grpc from "@connectrpc/connect/protocol-grpc";
import * as grpcWeb from "@connectrpc/connect/protocol-grpc-web";
import { createNodeHttpClient, Http2SessionManager } from "@connectrpc/connect-node";
import { describe, expect, onTestFinished, test } from "vitest";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import {
  envelope,
  MIB,
  post,
  SUBSCRIBE,
  socketPath,
  startListener,
  transportTo,
  WIRES,
} from "../support/stand-in-listener.js";

async function errorsOfCallAndStream(transport, options = {}) {
  const call = createClient(SchedulerService, transport).cancel({}, options);
  const stream = createClient(FireService, transport).subscribe({}, options)[Symbol.asyncIterator]().next();
  return (await Promise.allSettled([call, stream])).map(({ reason }) => [reason?.code, reason?.rawMessage]);
}

/** A real client, with other bytes put in the place of its message. */
function transportSending(baseUrl, protocol, httpVersion, { bytes, isJson, isGzip }) {
  const session = new Http2SessionManager(baseUrl);
  onTestFinished(() => session.abort());
  const send = createNodeHttpClient({ httpVersion, sessionProvider: () => session });
  return { connect, grpc, "grpc-web": grpcWeb }[protocol].createTransport({
    baseUrl,
    useBinaryFormat: !isJson,
    interceptors: [],
    acceptCompression: [],
    sendCompression: null,
    readMaxBytes: MIB,
    writeMaxBytes: MIB,
    httpClient(request) {
      const isBare = protocol === "connect" && !request.url.endsWith(SUBSCRIBE);
      const streamEncoding = protocol === "connect" ? "connect-content-encoding" : "grpc-encoding";
      if (isGzip) request.header.set(isBare ? "content-encoding" : streamEncoding, "gzip");
      const body = isBare ? Buffer.from(bytes) : envelope(bytes, isGzip ? 1 : 0);
      return send({ ...request, body: createAsyncIterable([body]) });
    },
  });
}

describe.each(WIRES)("%s over HTTP/%s", (protocol, version) => {
  test.each([
    ["broken binary", { bytes: Buffer.from([0x0a, 0x7f, 1]) }, /cannot be decoded/],
    ["cut gzip", { bytes: gzipSync("\x0a\x01a").subarray(0, 12), isGzip: true }, /cannot be decoded/],
    ["broken JSON", { bytes: '{"a":', isJson: true }, /JSON/],
    ["JSON that is not UTF-8", { bytes: Buffer.from('{"\xe9":1}', "latin1"), isJson: true }, /utf-8/],
    ["an unknown field", { bytes: '{"sorce":"s"}', isJson: true }, /"sorce" is unknown/],
    ["a huge unknown field", { bytes: `{"${"€".repeat(100_000)}":1}`, isJson: true }, /^cannot decode.{300,400}…$/],
    ["half a surrogate pair", { bytes: '{"\\ud800":1}', isJson: true }, /unknown|invalid Unicode/],
    ["deep JSON", { bytes: "[".repeat(100_000), isJson: true }, /limit of 64/],
  ])("refuses %s as an invalid argument", async (_, request, message) => {
    const { url } = await startListener();
    const refusal = [Code.InvalidArgument, expect.stringMatching(message)];
    expect(await errorsOfCallAndStream(transportSending(url, protocol, version, request))).toEqual([refusal, refusal]);
  });

  test("refuses another site's page", async () => {
    const { url } = await startListener();
    const options = { headers: { origin: "https://example.com" } };
    const refusal = [Code.PermissionDenied, expect.stringContaining('Origin "https://example.com"')];
    expect(await errorsOfCallAndStream(transportTo(url, protocol, version), options)).toEqual([refusal, refusal]);
  });
});

test.each([
  ["localhost:7446", undefined, 200],
  ["LOCALHOST.", undefined, 200],
  ["127.8.0.1:1", undefined, 200],
  ["[::1]:7446", "http://[::1]:7446", 200],
  ["localhost:7446", "http://localhost:7446", 200],
  ["example.com:7446", undefined, 403],
  ["example.com:7446", "http://example.com:7446", 403],
  ["127.0.0.1.example.com", undefined, 403],
  ["localhost:80@example.com", undefined, 403],
  ["[not a host", undefined, 403],
  ["localhost:7446", "http://localhost:3000", 403],
  ["localhost:7446", "null", 403],
])("Host %s with Origin %s gets %d", async (host, origin, status) => {
  const { listener } = await startListener();
  expect(await post(listener, { headers: { host, ...(origin && { origin }) } })).toMatchObject({ status });
});

test("on a unix socket only the Origin is checked", async () => {
  const { listener } = await startListener(`unix:${socketPath()}`);
  expect(await post(listener, { headers: { host: "/run/a b.sock" } })).toMatchObject({ status: 200 });
  expect(await post(listener, { headers: { origin: "http://example.com" } })).toMatchObject({ status: 403 });
});

test.each([
  [{ path: "/", method: "GET" }, 404, "POST to /SERVICE/METHOD of tocsin.v1.SchedulerService"],
  [{ method: "GET" }, 405, "use POST"],
  [{ headers: { "content-type": "application/x-www-form-urlencoded" } }, 415, "Content-Type: application/json"],
  [{ path: SUBSCRIBE }, 415, "it is a stream"],
  [{ path: "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" }, 505, "over HTTP/2"],
])("%j gets %d and a remedy", async (request, status, remedy) => {
  const { listener } = await startListener();
  expect(await post(listener, request)).toMatchObject({ status, message: expect.stringContaining(remedy) });
});

test("JSON may start with a byte-order mark, and its answer is not compressed", async () => {
  const { listener } = await startListener();
  const answer = await post(listener, { body: '\uFEFF{"source":"ab"}\r\n', headers: { "accept-encoding": "gzip" } });
  expect(answer).toMatchObject({ status: 200, cancelledCount: 2 });
});
