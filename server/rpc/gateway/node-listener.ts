import type { IncomingMessage } from "node:http";
import { Code, ConnectError } from "@connectrpc/connect";
import {
  discardUpload,
  type NodeRequest,
  type NodeResponse,
  send,
  signalOf,
  toConnectRequest,
} from "../listener/exchange.js";
import { errorResponse } from "../listener/wire-errors.js";
import type { HttpResponse } from "../requests/checked-handler.js";
import { bodyOf, protocolOf } from "../wire.js";

/** Express cuts the mount's path from `url`, and its body parsers leave what they have read in `body`. */
type AppRequest = NodeRequest & { originalUrl?: string; body?: unknown };

const nodeRequests = new WeakMap<Request, NodeRequest>();

/** The request from which `toNodeListener` made this one. */
export function nodeRequestOf(request: Request): IncomingMessage | undefined {
  return nodeRequests.get(request) as IncomingMessage | undefined;
}

/** Adapts a handler from `createHandler` to `node:http`, `node:http2` and Express. */
export function toNodeListener(
  handler: (request: Request) => Promise<Response>,
): (request: NodeRequest, response: NodeResponse) => void {
  async function answer(nodeRequest: AppRequest, signal: AbortSignal): Promise<HttpResponse> {
    const { method, header, body: upload } = toConnectRequest(nodeRequest, signal);
    const refuse = (message: string, code: Code) =>
      errorResponse(header.get("content-type") ?? "", new ConnectError(message, code));
    const url = urlOf(nodeRequest);
    // The Fetch standard has no Request for TRACE.
    if (url === undefined || method === "TRACE") {
      return refuse("the request's method, Host or path is not valid", Code.InvalidArgument);
    }
    let body = method === "POST" ? (upload as AsyncGenerator<Uint8Array>) : undefined;
    if (body && (nodeRequest.readableDidRead || nodeRequest.readableEnded)) {
      const parsed = nodeRequest.body;
      if (parsed === undefined) {
        return refuse("other middleware has read the request's body: mount Tocsin's handler before it", Code.Internal);
      }
      const bytes = parsed instanceof Uint8Array || typeof parsed === "string" ? parsed : JSON.stringify(parsed);
      body = bodyOf(Buffer.from(bytes)) as AsyncGenerator<Uint8Array>;
      // A body parser inflates what it reads.
      header.delete("content-encoding");
    }
    const request = new Request(url, { method, headers: header, body, duplex: "half", signal });
    nodeRequests.set(request, nodeRequest);
    const response = await handler(request);
    if (method === "POST" && !nodeRequest.readableEnded && !isStream(response)) {
      void body?.return(undefined);
      await discardUpload(nodeRequest);
    }
    return { status: response.status, header: response.headers, body: response.body ?? undefined };
  }

  return async (request, response) => {
    const signal = signalOf(request, response);
    try {
      await send(await answer(request, signal), response, signal);
    } catch (error) {
      if (!signal.aborted) console.error("tocsin:", error);
      response.destroy();
    }
  };
}

/** A stream's handler may still be reading the request when its response begins. */
function isStream({ headers }: Response): boolean {
  return protocolOf(headers.get("content-type") ?? "") !== "connect-unary";
}

function urlOf({ headers, socket, url, originalUrl = url }: AppRequest): string | undefined {
  const base = `${"encrypted" in socket ? "https" : "http"}://${headers[":authority"] ?? headers.host ?? "localhost"}`;
  // Only the origin is taken, or a Host with a slash in it could choose another path than the app has routed by.
  return URL.canParse(base) && originalUrl?.startsWith("/") ? new URL(base).origin + originalUrl : undefined;
}
