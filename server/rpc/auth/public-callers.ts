import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, type HandlerContext } from "@connectrpc/connect";
import type { UniversalServerRequest } from "@connectrpc/connect/protocol";
import { headerStreamEncoding, headerUnaryEncoding } from "@connectrpc/connect/protocol-connect";
import { headerEncoding } from "@connectrpc/connect/protocol-grpc";
import { TocsinError } from "../../../core/errors.js";
import { PUBLIC_VIEWS, type PublicView } from "./public-view.js";
import { roleOf } from "./roles.js";

export type Handler = (request: never, context: HandlerContext) => unknown;

const MAX_STREAMS = 50;
const MAX_REQUEST_BYTES = 16 * 1024;

/** Holds callers without a token to their view of an RPC. Others reach the handler as it is. */
export function withPublicView(method: DescMethod, handler: Handler): Handler {
  const view = PUBLIC_VIEWS.get(method);
  // Without a view, `admit` has turned them away.
  if (!view) return handler;
  const forPublic = method.methodKind === "unary" ? unary(view, handler) : streaming(view, handler);
  return (request, context) => (roleOf(context) === "public" ? forPublic : handler)(request, context);
}

function unary({ narrow, show }: PublicView, handler: Handler): Handler {
  return async (request, context) => {
    try {
      return show(await handler(narrow(request) as never, context), request);
    } catch (error) {
      throw publicError(error);
    }
  };
}

function streaming({ narrow, show }: PublicView, handler: Handler): Handler {
  let open = 0;
  return async function* (request, context) {
    if (open >= MAX_STREAMS) {
      const message = `the public has ${MAX_STREAMS} streams open, which is the limit; try later, or send a token`;
      throw new ConnectError(message, Code.ResourceExhausted);
    }
    open++;
    try {
      for await (const response of handler(narrow(request) as never, context) as AsyncIterable<unknown>) {
        yield show(response, request);
      }
    } catch (error) {
      throw publicError(error);
    } finally {
      open--;
    }
  };
}

/** A store's own words may name its files, or its host, database and user. */
function publicError(error: unknown): unknown {
  if (!(error instanceof TocsinError && error.code === "unavailable")) return error;
  return new TocsinError("unavailable", "the store is unavailable; try again shortly, or send a token to see why");
}

/** A request without a token must not cost the parsing of 16 MiB, so it is short and is never inflated. */
export function smallRequest(request: UniversalServerRequest): UniversalServerRequest | ConnectError {
  const encodings = [headerUnaryEncoding, headerStreamEncoding, headerEncoding].map((name) => request.header.get(name));
  if (encodings.some((encoding) => encoding !== null && encoding !== "identity")) {
    return new ConnectError("a request without a token cannot be compressed: send it uncompressed", Code.Unimplemented);
  }
  return { ...request, body: smallBody(request.body as AsyncIterable<Uint8Array>) };
}

async function* smallBody(body: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > MAX_REQUEST_BYTES) {
      throw new ConnectError("the request is over the limit of 16 KiB without a token", Code.ResourceExhausted);
    }
    yield chunk;
  }
}
