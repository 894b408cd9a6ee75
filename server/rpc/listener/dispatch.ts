import { Code, ConnectError, createContextValues } from "@connectrpc/connect";
import { quote } from "../../../core/errors.js";
import type { Logger } from "../../../core/logger.js";
import { turnToStart } from "../../engine/time-slices.js";
import { admit, compressionRefusal } from "../auth/admit.js";
import { LIMIT } from "../auth/limits.js";
import { CERTIFICATE_REQUIRED, ROLE, TOKEN_REQUIRED } from "../auth/roles.js";
import type { Tokens } from "../auth/tokens.js";
import type { Admission } from "../requests/admission.js";
import type { HttpHandler } from "../requests/checked-handler.js";
import type { Routes } from "../routes.js";
import { STREAM_HOST, type StreamHost } from "../services/request-stream.js";
import { ENCODING_HEADERS } from "../wire.js";
import type { ConsoleFiles } from "./console-files.js";
import { discardUpload, type NodeRequest, type RequestHandler, send, signalOf, toConnectRequest } from "./exchange.js";
import { createQuickCalls } from "./quick-calls.js";
import type { Guard } from "./site-guard.js";
import { type Answer, errorResponse, followErrors } from "./wire-errors.js";

interface DispatchOptions extends StreamHost {
  handlers: readonly HttpHandler[];
  quick: Routes["quick"];
  admission: Admission;
  /** Asked in order, about every request. */
  guards: readonly Guard[];
  /** Asked after the guards, about every call. */
  tokens?: Tokens;
  /** Every connection has shown a client certificate. */
  isMutualTls?: boolean;
  /** Served past the guards, with no token. */
  consoleFiles?: ConsoleFiles;
  logger: Logger;
}

/** Takes each request past the guards to its RPC. Whatever goes wrong stays within that request. */
export function createDispatcher(options: DispatchOptions): RequestHandler {
  const { handlers, guards, tokens, consoleFiles, logger, onCall } = options;
  const handlersByPath = new Map(handlers.map((handler) => [handler.requestPath, handler]));
  const tryQuickly = createQuickCalls(options);

  async function answer(request: NodeRequest, handler: HttpHandler | undefined, signal: AbortSignal): Promise<Answer> {
    const contentType = request.headers["content-type"] ?? "";
    for (const guard of guards) {
      const refusal = guard(request);
      if (refusal !== undefined) return errorResponse(contentType, refusal);
    }
    const file = handler === undefined ? consoleFiles?.answer(request, pathOf(request)) : undefined;
    if (file !== undefined) return file;
    const admitted = admit(tokens, { authorization: request.headers.authorization, method: handler?.method, signal });
    if (admitted instanceof ConnectError) {
      const refusal = errorResponse(contentType, admitted);
      if (refusal.status === 401) refusal.header?.set("www-authenticate", "Bearer");
      return refusal;
    }
    if (handler === undefined) return errorResponse(contentType, unknownPath(pathOf(request), handlers), 404);
    try {
      const contextValues = createContextValues()
        .set(ROLE, admitted.role)
        .set(LIMIT, admitted.limit)
        .set(TOKEN_REQUIRED, tokens !== undefined)
        .set(CERTIFICATE_REQUIRED, options.isMutualTls === true)
        .set(STREAM_HOST, options);
      const call = { ...toConnectRequest(request, admitted.signal), contextValues };
      const refusal = admitted.role === "public" && compressionRefusal(call);
      if (refusal) return errorResponse(contentType, refusal);
      const response = await handler(call);
      if (response.body === undefined) return explainBareStatus(response.status, request, handler);
      // Connect announces gzip although it compresses nothing, and a client that cannot inflate would give up.
      response.header?.delete(ENCODING_HEADERS.grpc);
      response.header?.delete(ENCODING_HEADERS["connect-stream"]);
      return await followErrors(contentType, response);
    } catch (error) {
      // Connect fails to percent-encode an error that quotes half a surrogate pair from the request.
      if (!(error instanceof URIError)) throw error;
      return errorResponse(contentType, new ConnectError("the request holds invalid Unicode", Code.InvalidArgument));
    }
  }

  return async (request, response) => {
    const quick = await tryQuickly(request, response).catch((error: unknown) => ConnectError.from(error));
    if (quick === true) return;
    const signal = signalOf(request, response);
    const handler = handlersByPath.get(pathOf(request));
    try {
      await turnToStart();
      const reply = quick
        ? errorResponse(request.headers["content-type"] ?? "", quick)
        : await answer(request, handler, signal);
      if (handler?.method.methodKind === "bidi_streaming") reply.body &&= thenDiscardUpload(reply.body, reply, request);
      else if (!request.readableEnded) await discardUpload(request);
      await send(reply, response, signal);
      request.resume();
      onCall?.(handler?.method, reply.code);
    } catch (error) {
      if (!signal.aborted) logger.error({ err: error, path: request.url }, "a request could not be answered");
      onCall?.(handler?.method, signal.aborted ? Code.Canceled : Code.Internal);
      // This may run inside Node's reading of the same connection, where resetting a stream corrupts the heap.
      setImmediate(() => response.destroy());
    }
  };
}

/** A stream's upload has no end to wait for, but a message that was refused for its size has one. */
async function* thenDiscardUpload(
  body: AsyncIterable<Uint8Array>,
  reply: Answer,
  request: NodeRequest,
): AsyncIterable<Uint8Array> {
  yield* body;
  if (reply.code === Code.ResourceExhausted && !request.readableEnded) await discardUpload(request);
}

function pathOf({ url = "" }: NodeRequest): string {
  return url.split("?", 1)[0] ?? "";
}

function unknownPath(path: string, handlers: readonly HttpHandler[]): ConnectError {
  const siblings = handlers.filter(({ service }) => path.startsWith(`/${service.typeName}/`));
  const remedy =
    siblings.length > 0
      ? `its service has ${siblings.map(({ method }) => method.name).join(", ")}`
      : `POST to /SERVICE/METHOD of ${[...new Set(handlers.map(({ service }) => service.typeName))].join(", ")}`;
  return new ConnectError(`there is no RPC at ${quote(path)}: ${remedy}`, Code.Unimplemented);
}

/** Connect turns down a wrong HTTP method, version or content type with a status and no word. */
function explainBareStatus(status: number, request: NodeRequest, handler: HttpHandler): Answer {
  const { name, methodKind } = handler.method;
  const contentType = request.headers["content-type"] ?? "";
  const refuse = (message: string, code: Code) => errorResponse(contentType, new ConnectError(message, code), status);
  if (status === 505) return refuse(`${name} streams both ways: call it over HTTP/2`, Code.Unimplemented);
  if (status === 405) {
    const response = refuse(`${name} does not take ${quote(request.method ?? "")}: use POST`, Code.Unimplemented);
    response.header?.set("allow", handler.allowedMethods.join(", "));
    return response;
  }
  const remedy =
    methodKind === "unary"
      ? "send JSON with the header Content-Type: application/json"
      : "it is a stream, so call it with a gRPC or Connect client such as buf curl or grpcurl";
  return refuse(`${name} does not take Content-Type ${quote(contentType)}: ${remedy}`, Code.InvalidArgument);
}
