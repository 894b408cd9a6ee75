import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, type HandlerContext } from "@connectrpc/connect";
import { TocsinError } from "../../../core/errors.js";
import { limitedRefusalOf, limitOf } from "./limits.js";
import { PUBLIC_VIEWS, type PublicView, type ReadTargets } from "./public-view.js";
import { mayCall, refusalOf, roleOf } from "./roles.js";

export type Handler = (request: never, context: HandlerContext) => unknown;

/** All that the handlers of Arm, Ack and PutJob take from their context, so that they can be called outside the router. */
export type UnaryContext = Pick<HandlerContext, "values"> & { requestHeader: Pick<Headers, "get"> };
export type UnaryHandler = (request: never, context: UnaryContext) => Promise<unknown>;

const MAX_STREAMS = 50;

/**
 * The one place where a request is authorised with its message at hand. Each passes here on the way to its service:
 * a unary call, the opening of a stream, and each request that ArmStream or AckStream carries, as an Arm or an Ack.
 * `admit` has already refused what the headers alone rule out, so that no stranger's body is read. Whose a stored
 * record is can change until its transaction, so a limit to topics goes on to the engine: see limits.ts.
 */
export function authorized(method: DescMethod, handler: Handler, readTargets: ReadTargets): Handler {
  const view = PUBLIC_VIEWS.get(method);
  const forPublic = view && (method.methodKind === "unary" ? unary : streaming)(view, handler, readTargets);
  return (request, context) => {
    const role = roleOf(context);
    if (!mayCall(role, method)) throw refusalOf(role, method);
    const refusal = limitOf(context) && limitedRefusalOf(method);
    if (refusal) throw refusal;
    return (role === "public" && forPublic ? forPublic : handler)(request, context);
  };
}

function unary({ narrow, show }: PublicView, handler: Handler, readTargets: ReadTargets): Handler {
  return async (request, context) => {
    try {
      return await show(await handler(narrow(request) as never, context), request, readTargets);
    } catch (error) {
      throw publicError(error);
    }
  };
}

function streaming({ narrow, show }: PublicView, handler: Handler, readTargets: ReadTargets): Handler {
  let open = 0;
  return async function* (request, context) {
    if (open >= MAX_STREAMS) {
      const message = `the public has ${MAX_STREAMS} streams open, which is the limit; try later, or send a token`;
      throw new ConnectError(message, Code.ResourceExhausted);
    }
    open++;
    try {
      for await (const response of handler(narrow(request) as never, context) as AsyncIterable<unknown>) {
        yield await show(response, request, readTargets);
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
