import { once } from "node:events";
import { connect as connectHttp2, createServer as createHttp2Server } from "node:http2";
import { connect, createServer } from "node:net";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { expect, onTestFinished } from "vitest";
import { createTimedClient } from "../../client/client.js";
import { DEFAULT_TIMING } from "../../client/transport/timing.js";
import { betweenReads } from "../support/http2.js";

export const TRANSPORTS = ["connect", "grpc-js"] as const;
export const PAST = "2020-01-01T00:00:00Z";
export const FUTURE = "2999-01-01T00:00:00Z";

export const eventually = (read) => expect.poll(read, { timeout: 30_000, interval: 20 });

/** A client that retries quickly, and is closed when the test ends. */
export function quickClient(options, timing = {}) {
  const quick = { ...DEFAULT_TIMING, firstRetryMs: 20, longestRetryMs: 100, ...timing };
  const client = createTimedClient(options, quick);
  onTestFinished(() => client.close({ timeout: 0 }));
  return client;
}

/** A client whose calls pass through an interceptor on their way to the real server. */
export function interceptedClient(address, interceptor) {
  const baseUrl = `http://${address}`;
  const sessionManager = new Http2SessionManager(baseUrl);
  onTestFinished(() => sessionManager.abort());
  return quickClient({ transport: createGrpcTransport({ baseUrl, sessionManager, interceptors: [interceptor] }) });
}

/** Arms claims that are due, and waits for their fires. */
export async function makeFires(client, ids, topic?) {
  await client.arm({ source: "s", claims: ids.map((id) => ({ id, expiresAt: PAST })) }, { topic });
  await eventually(async () => (await client.scheduler.getStatus({})).pendingDeadlines).toBe(0);
}

export const claimOf = (fire) => fire.timer.value.claimId;
export const numbered = (count) => Array.from({ length: count }, (_, index) => `c${index}`);

export async function firesByClaim(client) {
  const { fires } = await client.fires.listFires({ pageSize: 1000 });
  return Object.fromEntries(fires.map((fire) => [claimOf(fire), fire]));
}

export const allFinished = (client) =>
  eventually(async () => (await client.scheduler.getStatus({})).unfinishedFires).toBe(0);

export function gate() {
  let open: (value?) => void = () => {};
  const opened = new Promise<unknown>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Stands between a client and a sidecar, to break their connections or let them go silent. */
export async function startProxy(port) {
  const pairs = [];
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host: "127.0.0.1", noDelay: true });
    for (const socket of [near, far]) socket.on("error", () => {});
    near.pipe(far).pipe(near);
    pairs.push([near, far]);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const cut = () => {
    for (const socket of pairs.flat()) socket.destroy();
  };
  onTestFinished(() => {
    cut();
    server.close();
  });
  return {
    address: `127.0.0.1:${server.address().port}`,
    connections: () => pairs.length,
    cut,
    /** The client's sockets stay open and hear nothing more. */
    silence() {
      for (const [near, far] of pairs) {
        near.unpipe().resume();
        far.unpipe().destroy();
      }
    },
  };
}

/**
 * Stands before a sidecar, and cuts the connection in place of the answer to each of the next `count` calls of a
 * method. The sidecar has then done what was asked, and the caller cannot know.
 */
export async function loseAnswers(url, method, count = 1) {
  const far = connectHttp2(url).on("error", () => {});
  const sessions = new Set();
  let left = count;
  const server = createHttp2Server().on("session", (session) => sessions.add(session));
  server.on("stream", (stream, headers) => {
    const call = far.request(headers).on("error", () => betweenReads(() => stream.destroy()));
    stream.on("error", () => {}).pipe(call);
    call.on("trailers", (trailers) => stream.on("wantTrailers", () => stream.sendTrailers(trailers)));
    call.on("response", (answer) => {
      if (headers[":path"].endsWith(`/${method}`) && left-- > 0) return betweenReads(() => stream.session?.destroy());
      stream.respond(answer, { waitForTrailers: !answer["grpc-status"] });
      call.pipe(stream);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(async () => {
    for (const session of [far, ...sessions]) await betweenReads(() => session.destroy());
    server.close();
  });
  return `127.0.0.1:${server.address().port}`;
}
