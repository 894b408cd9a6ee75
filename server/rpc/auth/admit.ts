import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import type { HttpRequest } from "../requests/checked-handler.js";
import { ENCODING_HEADERS } from "../wire.js";
import { mayCall, type Role, refusalOf } from "./roles.js";
import type { Tokens } from "./tokens.js";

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

export interface Admission {
  role: Role;
  /** For the handler: a stream's also aborts when its token loses the role. */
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
  const role = tokens.roleOf(token);
  if (role === undefined) return unauthenticated("the token is not accepted: use one from the server's token file");
  if (method === undefined) return { role, signal };
  if (!mayCall(role, method)) return refusalOf(role, method);
  if (method.methodKind === "unary") return { role, signal };

  const stream = new AbortController();
  signal.addEventListener("abort", () => stream.abort(signal.reason));
  tokens.onChange(() => {
    if (tokens.roleOf(token) !== role) stream.abort(unauthenticated("the token was revoked: use a current one"));
  }, signal);
  return { role, signal: stream.signal };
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
