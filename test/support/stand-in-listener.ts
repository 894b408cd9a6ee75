import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import * as http from "node:http";
import * as http2 from "node:http2";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import {
  createConnectTransport,
  createGrpcTransport,
  createGrpcWebTransport,
  Http2SessionManager,
} from "@connectrpc/connect-node";
import { expect, onTestFinished } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { untilTestEnds } from "./http2.js";

export const MIB = 1024 * 1024;
export const CANCEL = "/tocsin.v1.SchedulerService/Cancel";
export const SUBSCRIBE = "/tocsin.v1.FireService/Subscribe";
export const WIRES = [
  ["grpc", "2"],
  ["grpc-web", "2"],
  ["grpc-web", "1.1"],
  ["connect", "2"],
  ["connect", "1.1"],
];

export function socketPath() {
  const folder = mkdtempSync(join(tmpdir(), "tocsin-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return join(folder, "api.sock");
}

/**
 * A real listener in front of stand-in services. Cancel answers with the length of its source. Subscribe sends
 * an empty message and waits for its client to go or, on the topic "flood", sends 1 MiB messages without end.
 */
export async function startListener(
  address = "127.0.0.1:0",
  cancel = ({ source }) => ({ cancelledCount: source.length }),
) {
  const streams = new EventEmitter();
  const state = { isReady: true };
  const errors = [];
  async function* subscribe({ topics }, { signal }) {
    try {
      streams.emit("started");
      yield {};
      while (topics.includes("flood")) yield { fires: [{ id: "x".repeat(MIB) }] };
      if (!signal.aborted) await once(signal, "abort");
    } finally {
      streams.emit("finished", signal.aborted);
    }
  }
  const listener = await listen({
    address: parseListenAddress(address),
    routes: (router) => router.service(SchedulerService, { cancel }).service(FireService, { subscribe }),
    isReady: () => state.isReady,
    logger: { ...silentLogger, error: (fields) => errors.push(fields) },
  });
  onTestFinished(async () => {
    await listener.close();
    expect(errors).toEqual([]);
  });
  return { listener, url: listener.url, streams, state };
}

export function transportTo(baseUrl, protocol, httpVersion, options = {}) {
  const create = { grpc: createGrpcTransport, "grpc-web": createGrpcWebTransport, connect: createConnectTransport };
  if (httpVersion === "1.1") {
    const agent = new http.Agent({ keepAlive: true });
    onTestFinished(() => agent.destroy());
    return create[protocol]({ baseUrl, httpVersion, nodeOptions: { agent }, ...options });
  }
  const sessionManager = new Http2SessionManager(baseUrl);
  onTestFinished(() => sessionManager.abort());
  return create[protocol]({ baseUrl, httpVersion, sessionManager, ...options });
}

export async function socketTo({ address }) {
  const socket = connect({ ...address, noDelay: true }).on("error", () => {});
  onTestFinished(() => socket.destroy());
  await once(socket, "connect");
  return socket;
}

export function sessionOver(socket) {
  return untilTestEnds(http2.connect("http://localhost", { createConnection: () => socket }).on("error", () => {}));
}

export function envelope(data, flags = 0) {
  const header = Buffer.from([flags, 0, 0, 0, 0]);
  header.writeUInt32BE(Buffer.byteLength(data), 1);
  return Buffer.concat([header, Buffer.from(data)]);
}

/** One HTTP/1.1 call, with no client library to correct it. */
export async function post(listener, { path = CANCEL, method = "POST", headers = {}, body = "{}" } = {}) {
  const socket = await socketTo(listener);
  const request = http.request({
    createConnection: () => socket,
    path,
    method,
    headers: { host: "localhost", "content-type": "application/json", ...headers },
  });
  const [response] = await once(request.end(method === "POST" ? body : undefined), "response");
  return { status: response.statusCode, headers: response.headers, ...JSON.parse(await text(response)) };
}
