// The gateway is what `createHandler` mounts in an app's own server: it takes the screens' calls from a browser, asks
// the app who the caller is, and relays them to Tocsin. A request passes, in this order: the checks of its headers
// (origin, path, HTTP method, content type), the app's `authorize`, the sidecar's limits on a request's body, Connect's
// decoder, and relay.ts.

import { buffer } from "node:stream/consumers";
import type { DescMethod } from "@bufbuild/protobuf";
import {
  Code,
  ConnectError,
  createConnectRouter,
  createContextKey,
  createContextValues,
  type MethodImpl,
  type Transport,
} from "@connectrpc/connect";
import { CONFIRMATION_HEADER } from "../../../core/confirmation.js";
import { quote } from "../../../core/errors.js";
import { compressionRefusal } from "../auth/admit.js";
import type { Handler } from "../auth/authorize.js";
import { mayCall, ROLE, type Role } from "../auth/roles.js";
import { connectOptions } from "../connect-options.js";
import { errorResponse, followErrors } from "../listener/wire-errors.js";
import { Admission } from "../requests/admission.js";
import {
  type HttpHandler,
  type HttpRequest,
  type HttpResponse,
  withRequestChecks,
} from "../requests/checked-handler.js";
import { bodyOf, ENCODING_HEADERS } from "../wire.js";
import { type Authorize, type Call, judge, keepAuthorized } from "./access.js";
import { SCREEN_METHODS } from "./methods.js";
import { nodeRequestOf } from "./node-listener.js";
import { createRelay } from "./relay.js";
import { foreignPageRefusal } from "./same-origin.js";

export interface GatewayOptions {
  readonly transport: Transport;
  /** As in a URL, with no slash at its end. */
  readonly basePath: string;
  readonly origin: string | undefined;
  readonly authorize: Authorize;
  /** Must not throw. */
  readonly onError: (error: unknown) => void;
}

/** A form can send none of these, and a foreign page's script only after a preflight, which is refused. */
const CONTENT_TYPES = {
  unary: /^application\/(?:json|proto)(?:; ?charset=utf-?8)?$/i,
  stream: /^application\/connect\+(?:json|proto)(?:; ?charset=utf-?8)?$/i,
};
/** All that Connect and the relay get to see. */
const PASSED_HEADERS = ["content-type", "traceparent", ...Object.values(ENCODING_HEADERS)];
const RESPONSE_HEADERS = {
  // Compressing middleware would hold a stream's messages back, and leaves alone what says no-transform.
  "cache-control": "no-store, no-transform",
  "x-accel-buffering": "no",
  "x-content-type-options": "nosniff",
};

/** If set, the request is only decoded, and handed to this. */
const ON_DECODED = createContextKey<((message: unknown) => void) | undefined>(undefined);

/** A body that `call.request()` could not decode, with Connect's answer to it. */
class Undecodable extends Error {
  readonly response: HttpResponse;

  constructor(response: HttpResponse) {
    super("the request cannot be decoded");
    this.response = response;
  }
}

export function createGateway(options: GatewayOptions): (request: Request) => Promise<Response> {
  const { basePath, authorize, onError } = options;
  const relay = createRelay(options.transport, onError);
  const router = createConnectRouter({ ...connectOptions, grpc: false, grpcWeb: false });
  for (const method of SCREEN_METHODS) router.rpc(method, unlessDecoding(relay(method)) as MethodImpl<DescMethod>);
  // It has its own bound, since an embedded scheduler admits the relayed request while this one is still held. It uses no
  // decoder thread: `authorize` and the relay need the message as it was sent, and a bundled app has no file for a thread.
  const checks = { admission: new Admission() };
  const handlers = new Map(router.handlers.map((one) => [basePath + one.requestPath, withRequestChecks(one, checks)]));

  function fault(error: unknown): ConnectError {
    onError(error);
    return new ConnectError("internal error; the app's log has the cause", Code.Internal);
  }

  async function answer(request: Request, exchange: AbortController): Promise<HttpResponse> {
    const contentType = request.headers.get("content-type") ?? "";
    const refuse = (message: string, code: Code, status?: number) =>
      errorResponse(contentType, new ConnectError(message, code), status);
    const foreign = foreignPageRefusal(request, options.origin);
    if (foreign) return errorResponse(contentType, foreign);
    if (request.method !== "POST") {
      const response = refuse(`${quote(request.method)} is not served: use POST`, Code.Unimplemented, 405);
      response.header?.set("allow", "POST");
      return response;
    }
    const { pathname } = new URL(request.url);
    const handler = handlers.get(pathname);
    if (handler === undefined) {
      const remedy = `only the screens' RPCs are served, under the basePath ${quote(basePath || "/")}`;
      return refuse(`there is no RPC at ${quote(pathname)}: ${remedy}`, Code.Unimplemented, 404);
    }
    const { method } = handler;
    const isStream = method.methodKind !== "unary";
    if (!CONTENT_TYPES[isStream ? "stream" : "unary"].test(contentType)) {
      const message = `${method.name} does not take Content-Type ${quote(contentType)}: use createConnectTransport`;
      return refuse(message, Code.InvalidArgument, 415);
    }

    const sent = toConnectRequest(request, exchange.signal);
    const call = callOf(request, handler, sent);
    const ask = async () => judge(await authorize(request, call), method, call);
    const role = await ask();
    if (role instanceof ConnectError) {
      const refusal = errorResponse(contentType, role);
      // A demand for a confirmation is in the metadata.
      for (const [name, value] of role.metadata) refusal.header?.set(name, value);
      return refusal;
    }
    const admitted = asRole(role, sent);
    if (admitted instanceof ConnectError) return errorResponse(contentType, admitted);
    if (isStream) keepAuthorized(role, () => ask().catch(fault), exchange);
    return followErrors(contentType, await handler(admitted));
  }

  return async (request) => {
    const exchange = new AbortController();
    const leave = () => exchange.abort(new ConnectError("the browser has gone", Code.Canceled));
    if (request.signal.aborted) leave();
    request.signal.addEventListener("abort", leave);
    const response = await answer(request, exchange).catch((error: unknown) => {
      if (error instanceof Undecodable) return error.response;
      return errorResponse(request.headers.get("content-type") ?? "", fault(error));
    });
    return toResponse(response, leave);
  };
}

function asRole(role: Role, sent: HttpRequest): HttpRequest | ConnectError {
  const whole = { ...sent, contextValues: createContextValues().set(ROLE, role) };
  return (role === "public" && compressionRefusal(whole)) || whole;
}

function callOf(request: Request, handler: HttpHandler, sent: HttpRequest): Call {
  let decoded: Promise<unknown> | undefined;
  return {
    method: handler.method.name,
    writes: !mayCall("read", handler.method),
    confirmation: confirmationOf(request),
    nodeRequest: nodeRequestOf(request),
    request: () => (decoded ??= decode(handler, sent)),
  } as Call;
}

function confirmationOf({ headers }: Request): string | undefined {
  try {
    return decodeURIComponent(headers.get(CONFIRMATION_HEADER) ?? "") || undefined;
  } catch {
    // What cannot be read proves nothing, so the app demands a confirmation again.
    return undefined;
  }
}

/** The RPC's own handler does the decoding, so `authorize` cannot be shown another request than the one that runs. */
async function decode(handler: HttpHandler, sent: HttpRequest): Promise<unknown> {
  let decoded: unknown;
  const contextValues = createContextValues().set(ON_DECODED, (message) => {
    decoded = message;
  });
  const response = await followErrors(sent.header.get("content-type") ?? "", await handler({ ...sent, contextValues }));
  // A stream's handler starts only when its response is read.
  const bytes = await buffer(response.body ?? bodyOf(new Uint8Array()));
  if (decoded === undefined) throw new Undecodable({ ...response, body: bodyOf(bytes) });
  return decoded;
}

function unlessDecoding(handler: Handler): Handler {
  return (request, context) => {
    const onDecoded = context.values.get(ON_DECODED);
    if (onDecoded === undefined) return handler(request, context);
    onDecoded(request);
    throw new ConnectError("only decoded", Code.Canceled);
  };
}

/** Its body is read on demand, and can be read twice. Whoever reads it enforces the limit on its size. */
function toConnectRequest(request: Request, signal: AbortSignal): HttpRequest {
  const header = new Headers([...request.headers].filter(([name]) => PASSED_HEADERS.includes(name)));
  let chunks: AsyncIterator<Uint8Array> | undefined;
  const reads: Promise<IteratorResult<Uint8Array>>[] = [];
  async function* replay(): AsyncGenerator<Uint8Array> {
    if (request.body === null) return;
    if (chunks === undefined && request.bodyUsed) {
      const remedy = "pass the request on unread, and use call.request() in authorize";
      throw new ConnectError(`the app has already read the request's body: ${remedy}`, Code.Internal);
    }
    chunks ??= request.body[Symbol.asyncIterator]();
    for (let index = 0; ; index++) {
      reads[index] ??= chunks.next();
      const { done, value } = await (reads[index] as Promise<IteratorResult<Uint8Array>>);
      if (done) return;
      yield value;
    }
  }
  return {
    httpVersion: "1.1",
    method: "POST",
    url: request.url,
    header,
    body: { [Symbol.asyncIterator]: replay },
    signal,
  };
}

/** `onEnd` is called when the body has been sent, or given up. */
function toResponse({ status, header, body }: HttpResponse, onEnd: () => void): Response {
  const headers = new Headers(header);
  for (const [name, value] of Object.entries(RESPONSE_HEADERS)) headers.set(name, value);
  const chunks = (body ?? bodyOf(new Uint8Array()))[Symbol.asyncIterator]();
  const stream = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (!done) return controller.enqueue(value);
      onEnd();
      controller.close();
    },
    async cancel() {
      onEnd();
      // Reading to the end, which the abort has brought near, lets every generator on the way clean up.
      while (!(await chunks.next()).done);
    },
  });
  return new Response(stream, { status, headers });
}
