import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setImmediate as nextTurn } from "node:timers/promises";
import { createClient } from "@connectrpc/connect";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { betweenReads } from "../support/http2.js";
import {
  CANCEL,
  envelope,
  MIB,
  post,
  SUBSCRIBE,
  sessionOver,
  socketTo,
  startListener,
  transportTo,
  WIRES,
} from "../support/stand-in-listener.js";

const PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const STREAM_TYPE = "application/connect+json";
const subscription = (topic) => envelope(JSON.stringify({ topics: [topic] }));
const closeOf = (socket) => new Promise((resolve) => socket.resume().on("close", resolve));

function http1(path, type, body) {
  const head = `POST ${path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: ${type}\r\nContent-Length: ${body.length}`;
  return Buffer.concat([Buffer.from(`${head}\r\n\r\n`), Buffer.from(body)]);
}

function http2(session, path, type, headers = {}) {
  const request = session.request({ ":method": "POST", ":path": path, "content-type": type, ...headers });
  return request.on("error", () => {});
}

function fakeTimers() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
}

describe("a new connection", () => {
  test.each([
    ["HTTP/1.1", http1(CANCEL, "application/json", "{}"), /^HTTP\/1.1 200/],
    ["HTTP/2", Buffer.from(PREFACE), /^\0\0.\cD/s],
  ])("may send %s a byte at a time", async (_, bytes, answer) => {
    const { listener } = await startListener();
    const socket = await socketTo(listener);
    for (const byte of bytes) {
      socket.write(Buffer.of(byte));
      await nextTurn();
    }
    expect(String(await once(socket, "data"))).toMatch(answer);
  });

  test("may send a large request at once", async () => {
    const { listener } = await startListener();
    const socket = await socketTo(listener);
    socket.write(http1(CANCEL, "application/json", JSON.stringify({ source: "x".repeat(MIB) })));
    expect(String(await once(socket, "data"))).toMatch(/^HTTP\/1.1 200/);
  });

  test("is dropped if it stays silent", async () => {
    const { listener } = await startListener();
    fakeTimers();
    const silent = await socketTo(listener);
    await post(listener);
    vi.advanceTimersByTime(60_000);
    expect(await text(silent)).toBe("");
  });

  test("that sends nonsense or is reset harms no other", async () => {
    const { listener } = await startListener();
    for (const bytes of ["", "PR", "PRI nonsense that is long enough", "\x16\x03\x01\x02\0", PREFACE]) {
      await closeOf((await socketTo(listener)).end(bytes));
      const reset = await socketTo(listener);
      await new Promise((resolve) => reset.write(bytes, resolve));
      reset.resetAndDestroy();
    }
    expect(await post(listener)).toMatchObject({ status: 200 });
  });
});

describe.each(["quiet", "flood"])("a %s stream that is not read is finished", (topic) => {
  test("when its HTTP/2 connection breaks", async () => {
    const { listener, streams } = await startListener();
    const socket = await socketTo(listener);
    await once(http2(sessionOver(socket), SUBSCRIBE, STREAM_TYPE).end(subscription(topic)), "response");
    socket.destroy();
    expect(await once(streams, "finished")).toEqual([true]);
  });

  test("when its HTTP/1.1 connection breaks, also if it is pipelined", async () => {
    const { listener, streams } = await startListener();
    const socket = await socketTo(listener);
    const finished = [];
    streams.on("finished", (isAborted) => finished.push(isAborted));
    const request = http1(SUBSCRIBE, STREAM_TYPE, subscription(topic));
    socket.write(Buffer.concat([request, request]));
    await once(socket, "readable");
    socket.destroy();
    while (finished.length < 2) await once(streams, "finished");
    expect(finished).toEqual([true, true]);
  });
});

describe("HTTP/2", () => {
  test("drops a peer that answers no pings, and keeps one that does", async () => {
    const { listener } = await startListener();
    fakeTimers();
    const dead = await socketTo(listener);
    dead.write(PREFACE);
    await once(dead, "data");
    const dropped = closeOf(dead);
    const live = sessionOver(await socketTo(listener));
    const call = () => text(http2(live, CANCEL, "application/json").end('{"source":"a"}'));
    await call();
    for (let round = 0; round < 3; round++) {
      vi.advanceTimersByTime(30_000);
      await once(live, "ping");
      expect(await call()).toBe('{"cancelledCount":1}');
    }
    await dropped;
  });

  test("still takes calls beside many stalled streams", async () => {
    const { listener } = await startListener();
    const session = sessionOver(await socketTo(listener));
    for (let count = 0; count < 16; count++) {
      await once(http2(session, SUBSCRIBE, STREAM_TYPE).end(subscription("flood")), "response");
    }
    expect(await text(http2(session, CANCEL, "application/json").end("{}"))).toBe("{}");
    await betweenReads(() => session.destroy());
  });

  test("never runs a request that was cut short", async () => {
    const sources = [];
    const { listener } = await startListener(undefined, ({ source }) => ({ cancelledCount: sources.push(source) }));
    const session = sessionOver(await socketTo(listener));
    const cut = http2(session, CANCEL, "application/proto");
    cut.write("\x0a\x03cut");
    await text(http2(session, CANCEL, "application/json").end('{"source":"before"}'));
    await betweenReads(() => cut.destroy());
    await text(http2(session, CANCEL, "application/json").end('{"source":"after"}'));
    expect(sources).toEqual(["before", "after"]);
  });

  test("takes a timeout of years for none", async () => {
    const { listener } = await startListener(undefined, (_, context) => ({
      cancelledCount: context.timeoutMs() ?? -1,
    }));
    const call = http2(sessionOver(await socketTo(listener)), CANCEL, "application/grpc+json", {
      "grpc-timeout": "27000H",
    });
    expect(await text(call.end(envelope("{}")))).toContain('{"cancelledCount":-1}');
  });
});

describe("close", () => {
  test.each(WIRES)("lets a %s call over HTTP/%s finish", async (protocol, version) => {
    const { listener, url } = await startListener(undefined, async () => {
      listener.close();
      await nextTurn();
      return { cancelledCount: 7 };
    });
    const client = createClient(SchedulerService, transportTo(url, protocol, version));
    expect(await client.cancel({})).toMatchObject({ cancelledCount: 7 });
    await expect(socketTo(listener)).rejects.toMatchObject({ code: "ECONNREFUSED" });
  });

  test("ends idle connections without waiting", async () => {
    const { listener } = await startListener();
    fakeTimers();
    const [silent, idle] = [await socketTo(listener), await socketTo(listener)];
    idle.write(http1(CANCEL, "application/json", "{}"));
    await once(idle, "data");
    const session = sessionOver(await socketTo(listener));
    await text(http2(session, CANCEL, "application/json").end("{}"));
    await Promise.all([listener.close(), closeOf(silent), closeOf(idle), once(session, "close")]);
    expect([silent.destroyed, idle.destroyed, session.destroyed]).toEqual([true, true, true]);
  });

  test("ends streams that would go on for ever", async () => {
    const { listener, streams } = await startListener();
    const finished = [];
    streams.on("finished", (isAborted) => finished.push(isAborted));
    for (const topic of ["quiet", "flood"]) {
      const socket = await socketTo(listener);
      socket.write(http1(SUBSCRIBE, STREAM_TYPE, subscription(topic)));
      await once(socket, "readable");
      await once(
        http2(sessionOver(await socketTo(listener)), SUBSCRIBE, STREAM_TYPE).end(subscription(topic)),
        "response",
      );
    }
    await listener.close();
    while (finished.length < 4) await once(streams, "finished");
    expect(finished).toEqual([true, true, true, true]);
  });
});
