import * as http from "node:http";
import * as http2 from "node:http2";
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import type { RequestHandler } from "./exchange.js";

const MIB = 1024 * 1024;
/** A peer that has not answered one ping by the time of the next is dropped. */
const PING_INTERVAL_MS = 30_000;
/** Longer than common clients and proxies keep an idle connection, so that they close it first. */
const HTTP1_IDLE_MS = 120_000;
/** What a stream can send beyond the request that is being read, and so outside the count of admitted bytes. */
const STREAM_WINDOW_BYTES = MIB;
const SESSION_WINDOW_BYTES = 16 * MIB;
/** Counts unsent responses too. At Node's default of 10, a few stalled streams make a session refuse new ones. */
const SESSION_MEMORY_MB = 512;
/** How an HTTP/2 client's preface starts. No HTTP/1.1 request does, since the method PRI is reserved. */
const HTTP2_START = Buffer.from("PRI ");
const SILENCE_LIMIT_MS = 60_000;

/** Serves HTTP/1.1 and HTTP/2 on whatever sockets it is given, and keeps track of them. */
export class Connections {
  readonly #http1: http.Server;
  readonly #http2: http2.Http2Server;
  readonly #sockets = new Set<Socket>();
  readonly #undecided = new Set<Socket>();
  readonly #sessions = new Set<http2.ServerHttp2Session>();

  constructor(handle: RequestHandler) {
    // Node's request timeouts cover only the arrival of a request, so they never cut a streamed response.
    this.#http1 = http.createServer({ keepAliveTimeout: HTTP1_IDLE_MS }, handle);
    // This server never listens by itself, and Node tracks idle and stalled connections only after this event.
    this.#http1.emit("listening");
    this.#http2 = http2.createServer(
      { maxSessionMemory: SESSION_MEMORY_MB, settings: { initialWindowSize: STREAM_WINDOW_BYTES } },
      handle,
    );
    this.#http2.on("session", (session) => this.#adopt(session));
  }

  /** Only sees to it that `destroy` ends this socket, as one in mid-handshake needs. */
  track(socket: Socket): void {
    this.#sockets.add(socket);
    socket.on("error", () => socket.destroy());
    socket.on("close", () => {
      this.#sockets.delete(socket);
      this.#undecided.delete(socket);
    });
  }

  acceptSecure(socket: TLSSocket): void {
    this.track(socket);
    (socket.alpnProtocol === "h2" ? this.#http2 : this.#http1).emit("connection", socket);
  }

  accept(socket: Socket): void {
    this.track(socket);
    this.#undecided.add(socket);
    peekHttpVersion(socket, (version) => {
      this.#undecided.delete(socket);
      if (version === 2) {
        this.#http2.emit("connection", socket);
      } else {
        this.#http1.emit("connection", socket);
        socket.resume();
      }
    });
  }

  /** Ends idle connections, and tells HTTP/2 peers to start no more calls. */
  drain(): void {
    for (const socket of this.#undecided) socket.destroy();
    for (const session of this.#sessions) session.close();
    this.#http1.close();
  }

  destroy(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  #adopt(session: http2.ServerHttp2Session): void {
    this.#sessions.add(session);
    session.setLocalWindowSize(SESSION_WINDOW_BYTES);
    let isAnswered = true;
    const pings = setInterval(() => {
      if (!isAnswered || session.destroyed) return session.destroy();
      isAnswered = false;
      session.ping((error) => {
        isAnswered = error === null;
      });
    }, PING_INTERVAL_MS).unref();
    session.on("close", () => {
      clearInterval(pings);
      this.#sessions.delete(session);
    });
  }
}

/**
 * Reads just enough to tell the HTTP version, puts it back and calls `handOver` with the socket paused.
 * The socket itself is handed over, not a wrapper, so that Node's parsers read it natively.
 */
function peekHttpVersion(socket: Socket, handOver: (version: 1 | 2) => void): void {
  let seen: Buffer = Buffer.alloc(0);
  const silence = setTimeout(() => socket.destroy(), SILENCE_LIMIT_MS);
  const stopWaiting = () => clearTimeout(silence);

  function onData(chunk: Buffer): void {
    seen = seen.length === 0 ? chunk : Buffer.concat([seen, chunk]);
    if (seen.length < HTTP2_START.length) return;
    stopWaiting();
    socket.off("data", onData).off("close", stopWaiting).pause().unshift(seen);
    handOver(HTTP2_START.equals(seen.subarray(0, HTTP2_START.length)) ? 2 : 1);
  }

  socket.on("data", onData).on("close", stopWaiting);
}
