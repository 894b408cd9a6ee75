import { once } from "node:events";
import { createServer as createHttp2Server } from "node:http2";
import { createServer } from "node:net";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { createClient } from "@connectrpc/connect";
import { expect, onTestFinished, test } from "vitest";
import { Code, SchedulerService } from "../../client/index.js";
import { parseAddress } from "../../client/transport/address.js";
import { openConnectConnection } from "../../client/transport/connect-connection.js";
import { betweenReads } from "../support/http2.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { freePort } from "./rig.js";

async function serve(onSocket) {
  const server = createServer((socket) => onSocket(socket.on("error", () => {}).resume())).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

const PEERS = {
  "speaks HTTP/1.1": () => serve((socket) => socket.end("HTTP/1.1 400 Bad Request\r\n\r\n")),
  resets: () => serve((socket) => socket.once("data", () => socket.resetAndDestroy())),
  "hangs up": () => serve((socket) => socket.end()),
  "hangs up on TLS": async () => `https://${await serve((socket) => socket.end())}`,
  refuses: async () => `127.0.0.1:${await freePort()}`,
  "has no socket file": async () => `unix:${join(scratch(), "none.sock")}`,
};

function open(address) {
  const { transport, drop } = openConnectConnection(parseAddress(address));
  const scheduler = createClient(SchedulerService, transport);
  const call = () =>
    scheduler.getStatus({}, { timeoutMs: 10_000 }).then(
      () => "answered",
      (error) => error.code,
    );
  return { call, drop: () => drop("dropped") };
}

// An "error" event that nobody hears fails the run.
test.each(Object.keys(PEERS))("a peer that %s fails only the calls, whenever they are dropped", async (peer) => {
  const { call, drop } = open(await PEERS[peer]());
  const codes = [await call(), await call()];
  drop();
  for (let turns = 0; turns < 8; turns++) {
    const pending = call();
    for (let turn = 0; turn < turns; turn++) await nextTurn();
    drop();
    codes.push(await pending, await call());
    drop();
  }
  expect(codes).toEqual(Array(18).fill(Code.Unavailable));
});

test("a connection that is dropped while it opens is replaced", async () => {
  const { call, drop } = open((await startSidecar()).address);
  const pending = call();
  // Promises settle before a socket can connect.
  for (let step = 0; step < 100; step++) await null;
  drop();
  expect([await pending, await call()]).toEqual([Code.Unavailable, "answered"]);
  drop();
});

test.each([
  ["closes its socket", (_, socket) => socket.destroy()],
  ["resets the stream with no error code", (stream) => stream.close()],
  ["ends its session with no error code", (stream) => stream.session.destroy()],
  [
    "dies after its GOAWAY",
    (stream, socket) => {
      stream.session.goaway();
      stream.session.ping(() => socket.resetAndDestroy());
    },
  ],
])("a call is unavailable, and does not wait for its deadline, if the server takes it and %s", async (_, cut) => {
  const server = createHttp2Server().listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const { call, drop } = open(`127.0.0.1:${server.address().port}`);
  onTestFinished(drop);
  const pending = call();
  const [[socket], [stream]] = await Promise.all([once(server, "connection"), once(server, "stream")]);
  await once(stream.on("error", () => {}).resume(), "end");
  await betweenReads(() => cut(stream, socket));
  expect(await pending).toBe(Code.Unavailable);
});
