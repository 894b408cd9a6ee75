import type { Http2ServerResponse } from "node:http2";
import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, createContextValues } from "@connectrpc/connect";
import type { UniversalHandler } from "@connectrpc/connect/protocol";
import { headerStreamEncoding } from "@connectrpc/connect/protocol-connect";
import { headerEncoding } from "@connectrpc/connect/protocol-grpc";
import { quote } from "../../../core/errors.js";
import type { Logger } from "../../../core/logger.js";
import { admit } from "../auth/admit.js";
import { smallRequest } from "../auth/public-callers.js";
import { ROLE, TOKEN_REQUIRED } from "../auth/roles.js";
import type { Tokens } from "../auth/tokens.js";
import type { ConsoleFiles } from "./console-files.js";
import {
  discardUpload,
  type NodeRequest,
  type NodeResponse,
  type RequestHandler,
  send,
  signalOf,
  toConnectRequest,
} from "./exchange.js";
import { answerQuickly, isPlainGrpc, type QuickCall, readQuickly } from "./quick-calls.js";
import type { Guard } from "./site-guard.js";
import { type Answer, errorResponse, reviseErrors } from "./wire-errors.js";

/** Hears of each call as it ends, with no method if its path names none, and no code if it succeeded. */
export type CallListener = (method: DescMethod | undefined, code: Code | undefined) => void;

interface DispatchOptions {
  handlers: readonly UniversalHandler[];
  quickCalls: ReadonlyMap<string, QuickCall>;
  /** Asked in order, about every request. */
  guards: readonly Guard[];
  /** Asked after the guards, about every call. */
  tokens?: Tokens;
  /** Served past the guards, with no token. */
  consoleFiles?: ConsoleFiles;
  logger: Logger;
  onCall?: CallListener;
}

/** Unary calls run to their end. */
const NEVER = new AbortController().signal;

/** Takes each request past the guards to its RPC. Whatever goes wrong stays within that request. */
export function createDispatcher(options: DispatchOptions): RequestHandler {
  const { handlers, quickCalls, guards, tokens, consoleFiles, logger, onCall } = options;
  const handlersByPath = new Map(handlers.map((handler) => [handler.requestPath, handler]));

  async function answer(
    request: NodeRequest,
    handler: UniversalHandler | undefined,
    signal: AbortSignal,
  ): Promise<Answer> {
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
        .set(TOKEN_REQUIRED, tokens !== undefined);
      const whole = { ...toConnectRequest(request, admitted.signal), contextValues };
      const call = admitted.role === "public" ? smallRequest(whole) : whole;
      if (call instanceof ConnectError) return errorResponse(contentType, call);
      const response = await handler(call);
      if (response.body === undefined) return explainBareStatus(response.status, request, handler);
      // Connect announces gzip although it compresses nothing, and a client that cannot inflate would give up.
      response.header?.delete(headerEncoding);
      response.header?.delete(headerStreamEncoding);
      return await reviseErrors(contentType, response);
    } catch (error) {
      // Connect fails to percent-encode an error that quotes half a surrogate pair from the request.
      if (!(error instanceof URIError)) throw error;
      return errorResponse(contentType, new ConnectError("the request holds invalid Unicode", Code.InvalidArgument));
    }
  }

  /** Whether it was a quick call, and is answered. Rejects with an error that is still to be sent. */
  async function tryQuickly(request: NodeRequest, response: NodeResponse): Promise<boolean> {
    const call = quickCalls.get(request.url ?? "");
    if (!call || !isPlainGrpc(request) || guards.some((guard) => guard(request))) return false;
    const { authorization } = request.headers;
    const admitted = admit(tokens, { authorization, method: call.method, signal: NEVER });
    if (admitted instanceof ConnectError) return false;
    const message = await readQuickly(request, call);
    if (!message) return false;
    const values = createContextValues().set(ROLE, admitted.role);
    await answerQuickly(call, message, values, request, response as Http2ServerResponse);
    request.resume();
    onCall?.(call.method, undefined);
    return true;
  }

  return async (request, response) => {
    const quick = await tryQuickly(request, response).catch((error: unknown) => ConnectError.from(error));
    if (quick === true) return;
    const signal = signalOf(request, response);
    const handler = handlersByPath.get(pathOf(request));
    try {
      const reply = quick
        ? errorResponse(request.headers["content-type"] ?? "", quick)
        : await answer(request, handler, signal);
      if (!request.readableEnded && handler?.method.methodKind !== "bidi_streaming") await discardUpload(request);
      await send(reply, response, signal);
      request.resume();
      onCall?.(handler?.method, reply.code);
    } catch (error) {
      if (!signal.aborted) logger.error({ err: error, path: request.url }, "a request could not be answered");
      onCall?.(handler?.method, signal.aborted ? Code.Canceled : Code.Internal);
      response.destroy();
    }
  };
}

function pathOf({ url = "" }: NodeRequest): string {
  return url.split("?", 1)[0] ?? "";
}

function unknownPath(path: string, handlers: readonly UniversalHandler[]): ConnectError {
  const siblings = handlers.filter(({ service }) => path.startsWith(`/${service.typeName}/`));
  const remedy =
    siblings.length > 0
      ? `its service has ${siblings.map(({ method }) => method.name).join(", ")}`
      : `POST to /SERVICE/METHOD of ${[...new Set(handlers.map(({ service }) => service.typeName))].join(", ")}`;
  return new ConnectError(`there is no RPC at ${quote(path)}: ${remedy}`, Code.Unimplemented);
}

/** Connect turns down a wrong HTTP method, version or content type with a status and no word. */
function explainBareStatus(status: number, request: NodeRequest, handler: UniversalHandler): Answer {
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
