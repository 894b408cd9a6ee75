import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import type { HttpRequest } from "../requests/checked-handler.js";
import { ENCODING_HEADERS } from "../wire.js";
import { limitedRefusalOf } from "./limits.js";
import { mayCall, refusalOf } from "./roles.js";
import type { Grant, Tokens } from "./tokens.js";

const BEARER = /^bearer +(\S+)$/i;

export interface Call {
  /** The request's Authorization header. */
  authorization: string | undefined;
  /** Nothing if the path names no RPC. */
  method: DescMethod | undefined;
  /** Aborts when the exchange is over. */
  signal: AbortSignal;
}

export interface Admitted extends Grant {
  /** For the handler: a stream's also aborts when its token loses the role or a topic. */
  signal: AbortSignal;
}

/** Judges a call by its headers alone. An error refuses it. Without `tokens`, every caller may do everything. */
export function admit(tokens: Tokens | undefined, { authorization, method, signal }: Call): Admitted | ConnectError {
  if (tokens === undefined) return { role: "full", signal };
  if (tokens.admitsPublic && authorization === undefined && method && mayCall("public", method)) {
    return { role: "public", signal };
  }
  const token = BEARER.exec(authorization ?? "")?.[1];
  if (token === undefined) {
    return unauthenticated('this server needs a token: send it in the header "Authorization: Bearer TOKEN"');
  }
  const grant = tokens.grantOf(token);
  if (grant === undefined) return unauthenticated("the token is not accepted: use one from the server's token file");
  const { role, limit } = grant;
  if (method === undefined) return { role, limit, signal };
  if (!mayCall(role, method)) return refusalOf(role, method);
  const refusal = limit && limitedRefusalOf(method);
  if (refusal) return refusal;
  if (method.methodKind === "unary") return { role, limit, signal };

  const stream = new AbortController();
  signal.addEventListener("abort", () => stream.abort(signal.reason));
  tokens.onChange(() => {
    const reason = reasonToEnd(method, grant, tokens.grantOf(token));
    if (reason) stream.abort(reason);
  }, signal);
  return { role, limit, signal: stream.signal };
}

/** Why a stream cannot go on under the grant that it was opened with, if it cannot. */
function reasonToEnd(method: DescMethod, opened: Grant, current: Grant | undefined): ConnectError | undefined {
  if (current?.role !== opened.role) return unauthenticated("the token was revoked: use a current one");
  if (current.limit && !current.limit.covers(opened.limit)) {
    return unauthenticated("the token has lost topics: open the stream again");
  }
  // A subscriber keeps its fires when its token gains topics. A stream of requests would go on refusing those topics.
  if (method.methodKind === "bidi_streaming" && opened.limit && !opened.limit.covers(current.limit)) {
    return new ConnectError("the token has gained topics: open the stream again", Code.Unavailable);
  }
  return undefined;
}

function unauthenticated(message: string): ConnectError {
  return new ConnectError(message, Code.Unauthenticated);
}

/** For a request without a token, which is never inflated: that would get it past the limit on its size. */
export function compressionRefusal({ header }: HttpRequest): ConnectError | undefined {
  const encodings = Object.values(ENCODING_HEADERS).map((name) => header.get(name));
  if (encodings.every((encoding) => encoding === null || encoding === "identity")) return undefined;
  return new ConnectError("a request without a token cannot be compressed: send it uncompressed", Code.Unimplemented);
}
