import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import type { Readable, Writable } from "node:stream";
import { Code, ConnectError } from "@connectrpc/connect";
import type { HttpRequest, HttpResponse } from "../requests/checked-handler.js";

// connect-node's own adapter throws on the authorities that gRPC clients send over a unix socket, and can
// wait for ever to write to a client that has left, which would keep a subscriber's fires from the others.

export type NodeRequest = IncomingMessage | Http2ServerRequest;
export type NodeResponse = ServerResponse | Http2ServerResponse;
export type RequestHandler = (request: NodeRequest, response: NodeResponse) => void;

const CLIENT_GONE = new ConnectError("the client has gone", Code.Canceled);
const UPLOAD_PAUSE_MS = 500;
const MAX_AWAITED_UPLOAD_BYTES = 64 * 1024 * 1024;
const MAX_TIMER_MS = 2 ** 31 - 1;
/** Of the units of `grpc-timeout`, those that can overflow a timer with their eight digits. */
const GRPC_UNITS_MS: Readonly<Record<string, number>> = { H: 3_600_000, M: 60_000, S: 1000 };

/** Aborts when the exchange is over, however it ends. */
export function signalOf(request: NodeRequest, response: NodeResponse): AbortSignal {
  const controller = new AbortController();
  // A pipelined HTTP/1.1 response that waits for its turn has no socket yet, and is not told when that closes.
  const socket = response.socket === null ? request.socket : undefined;
  const abort = () => {
    socket?.off("close", abort);
    controller.abort(CLIENT_GONE);
  };
  if ("stream" in response && response.stream.destroyed) abort();
  socket?.on("close", abort);
  response.on("close", abort);
  return controller.signal;
}

export function toConnectRequest(request: NodeRequest, signal: AbortSignal): HttpRequest {
  const header = new Headers();
  for (const [name, value] of Object.entries(request.headers)) {
    if (!name.startsWith(":")) header.set(name, String(value));
  }
  dropEndlessTimeouts(header);
  const { httpVersion, method = "", url } = request;
  return { httpVersion, method, url: `http://localhost${url}`, header, body: chunksOf(request, signal), signal };
}

/** Some clients spell "no deadline" as years. Past 24 days a Node timer overflows and fires at once. */
function dropEndlessTimeouts(header: Headers): void {
  const [, count, unit = ""] = /^(\d+)(.)$/.exec(header.get("grpc-timeout") ?? "") ?? [];
  if (Number(count) * (GRPC_UNITS_MS[unit] ?? 0) > MAX_TIMER_MS) header.delete("grpc-timeout");
  if (Number(header.get("connect-timeout-ms")) > MAX_TIMER_MS) header.delete("connect-timeout-ms");
}

async function* chunksOf(request: NodeRequest, signal: AbortSignal): AsyncIterable<Uint8Array> {
  try {
    for await (const chunk of request.iterator({ destroyOnReturn: false })) {
      signal.throwIfAborted();
      yield chunk;
    }
  } finally {
    // A stream with unread bytes is never freed.
    request.resume();
  }
  // A reset HTTP/2 stream ends like a whole one, and half a binary message can be a valid, different request.
  if (request.aborted) throw CLIENT_GONE;
}

/**
 * Reads away the rest of a request that was refused early, and resolves when it ends, pauses or proves huge.
 * Many clients cannot take an answer in mid-upload: Node's resets the stream while it holds 10 MB unsent.
 */
export function discardUpload(request: Readable): Promise<void> {
  return new Promise((resolve) => {
    let bytes = 0;
    const pause = setTimeout(done, UPLOAD_PAUSE_MS);
    function count(chunk: Buffer): void {
      bytes += chunk.length;
      pause.refresh();
      if (bytes > MAX_AWAITED_UPLOAD_BYTES) done();
      // Node reads megabytes from each socket in one turn of the event loop, unless the stream is paused.
      request.pause();
      setImmediate(() => request.resume());
    }
    function done(): void {
      clearTimeout(pause);
      request.off("data", count);
      resolve();
    }
    request.on("data", count).on("end", done).resume();
  });
}

/** Writes the answer as fast as the client reads. When `signal` aborts, it ends the body's generator and throws. */
export async function send(answer: HttpResponse, response: NodeResponse, signal: AbortSignal): Promise<void> {
  const writeHead = () => {
    signal.throwIfAborted();
    if (!response.headersSent) response.writeHead(answer.status, Object.fromEntries(answer.header ?? []));
  };
  for await (const chunk of answer.body ?? []) {
    writeHead();
    if (!(response as Writable).write(chunk)) await once(response, "drain", { signal });
  }
  writeHead();
  if (answer.trailer !== undefined) response.addTrailers(Object.fromEntries(answer.trailer));
  response.end();
}
