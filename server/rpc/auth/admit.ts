import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import type { HttpRequest } from "../requests/checked-handler.js";
import { ENCODING_HEADERS } from "../wire.js";
import { limitedRefusalOf } from "./limits.js";
import { mayCall, refusalOf } from "./roles.js";
import type { Grant, Tokens } from "./tokens.js";

const BEARER = /^bearer +(\S+)$/i;
const MAX_PUBLIC_REQUEST_BYTES = 16 * 1024;

export interface Call {
  /** The request's Authorization header. */
  authorization: string | undefined;
  /** Nothing if the path names no RPC. */
  method: DescMethod | undefined;
  /** Aborts when the exchange is over. */
  signal: AbortSignal;
}

export interface Admission extends Grant {
  /** For the handler: a stream's also aborts when its token loses the role or a topic. */
  signal: AbortSignal;
}

/** Judges a call by its headers alone. An error refuses it. Without `tokens`, every caller may do everything. */
export function admit(tokens: Tokens | undefined, { authorization, method, signal }: Call): Admission | ConnectError {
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

/** A request without a token must not cost the parsing of 16 MiB, so it is short and is never inflated. */
export function smallRequest(request: HttpRequest): HttpRequest | ConnectError {
  const encodings = Object.values(ENCODING_HEADERS).map((name) => request.header.get(name));
  if (encodings.some((encoding) => encoding !== null && encoding !== "identity")) {
    return new ConnectError("a request without a token cannot be compressed: send it uncompressed", Code.Unimplemented);
  }
  return { ...request, body: smallBody(request.body as AsyncIterable<Uint8Array>) };
}

async function* smallBody(body: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > MAX_PUBLIC_REQUEST_BYTES) {
      throw new ConnectError("the request is over the limit of 16 KiB without a token", Code.ResourceExhausted);
    }
    yield chunk;
  }
}
