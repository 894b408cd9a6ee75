import { buffer } from "node:stream/consumers";
import { Code, ConnectError } from "@connectrpc/connect";
import type { HttpResponse } from "../requests/checked-handler.js";
import { bodyOf, codeName, ENVELOPE_HEADER_BYTES, envelope, type Protocol, protocolOf } from "../wire.js";

// Errors as each protocol's specification has them travel. The listener writes those of requests that it refuses
// before any handler, and reads those of handlers, to count them and to keep their messages short enough to arrive.

export interface Answer extends HttpResponse {
  /** The code of its error, if it has one. That of a stream is known once the body has been read. */
  code?: Code | undefined;
}

type Chunks = AsyncIterable<Uint8Array>;

/** gRPC sends the message as a trailer, and clients drop trailers past 8 KiB. */
const MAX_ENCODED_MESSAGE_BYTES = 4096;
const CUT_MESSAGE_CHARACTERS = 400;
const GRPC_WEB_TRAILERS = 0x80;
const CONNECT_END_STREAM = 0x02;

/** Unary Connect's HTTP status for each code. The others have 500. */
const HTTP_STATUSES: Readonly<Partial<Record<Code, number>>> = {
  [Code.Canceled]: 499,
  [Code.InvalidArgument]: 400,
  [Code.DeadlineExceeded]: 504,
  [Code.NotFound]: 404,
  [Code.AlreadyExists]: 409,
  [Code.PermissionDenied]: 403,
  [Code.ResourceExhausted]: 429,
  [Code.FailedPrecondition]: 400,
  [Code.Aborted]: 409,
  [Code.OutOfRange]: 400,
  [Code.Unimplemented]: 501,
  [Code.Unavailable]: 503,
  [Code.Unauthenticated]: 401,
};

const CODES_BY_NAME = new Map(
  Object.values(Code).flatMap((code) => (typeof code === "number" ? [[codeName(code), code]] : [])),
);

/** The error, in the protocol that the request's content type names. Only unary Connect uses `httpStatus`. */
export function errorResponse(
  contentType: string,
  error: ConnectError,
  httpStatus = HTTP_STATUSES[error.code] ?? 500,
): Answer {
  const { code } = error;
  const protocol = protocolOf(contentType);
  if (protocol === "connect-unary") {
    const header = new Headers({ "content-type": "application/json" });
    return { code, status: httpStatus, header, body: bodyOf(Buffer.from(JSON.stringify(toJson(error)))) };
  }
  const header = new Headers({ "content-type": contentType });
  if (protocol === "grpc") return { code, status: 200, header, trailer: setStatus(new Headers(), error) };
  return { code, status: 200, header, body: bodyOf(lastEnvelope(protocol, error)) };
}

/** Notes the code of a handler's error, and cuts a message that echoes a huge request. */
export async function followErrors(contentType: string, response: HttpResponse): Promise<Answer> {
  const protocol = protocolOf(contentType);
  const { body, trailer = new Headers() } = response;
  const answer: Answer = { ...response };
  if (body === undefined) return answer;
  if (protocol === "grpc") answer.body = followTrailer(body, trailer, answer);
  else if (protocol !== "connect-unary") answer.body = followLastEnvelope(body, protocol, answer);
  else if (response.status !== 200) {
    const bytes = await buffer(body);
    const error = fromJson(JSON.parse(String(bytes)));
    if (isTooLong(error)) return errorResponse(contentType, error);
    return { ...response, code: error.code, body: bodyOf(bytes) };
  }
  return answer;
}

async function* followTrailer(body: Chunks, trailer: Headers, answer: Answer): Chunks {
  yield* body;
  const error = fromStatus(trailer);
  answer.code = error?.code;
  if (error) setStatus(trailer, error);
}

/** Connect yields each envelope as one chunk, and only the last has flags. */
async function* followLastEnvelope(body: Chunks, protocol: Protocol, answer: Answer): Chunks {
  for await (const chunk of body) {
    const error = chunk[0] === 0 ? undefined : fromLastEnvelope(protocol, chunk);
    answer.code = error?.code;
    yield error && isTooLong(error) ? lastEnvelope(protocol, error) : chunk;
  }
}

function lastEnvelope(protocol: Protocol, error: ConnectError): Uint8Array {
  if (protocol !== "grpc-web")
    return envelope(CONNECT_END_STREAM, Buffer.from(JSON.stringify({ error: toJson(error) })));
  const trailers = `grpc-status: ${error.code}\r\ngrpc-message: ${encodeURIComponent(messageOf(error))}\r\n`;
  return envelope(GRPC_WEB_TRAILERS, Buffer.from(trailers));
}

function fromLastEnvelope(protocol: Protocol, bytes: Uint8Array): ConnectError | undefined {
  const text = String(Buffer.from(bytes.subarray(ENVELOPE_HEADER_BYTES)));
  if (protocol === "grpc-web") {
    const trailers = [...text.matchAll(/^([^:\r\n]+): *(.*)$/gm)];
    return fromStatus(new Headers(trailers.map(([, name = "", value = ""]) => [name, value])));
  }
  const { error } = JSON.parse(text);
  return error && fromJson(error);
}

function setStatus(trailer: Headers, error: ConnectError): Headers {
  trailer.set("grpc-status", String(error.code));
  // Connect also escapes ":", "," and "/", which @grpc/grpc-js would show to its users as %3A, %2C and %2F.
  trailer.set("grpc-message", encodeURI(messageOf(error)));
  return trailer;
}

function fromStatus(trailer: Headers): ConnectError | undefined {
  const code = Number(trailer.get("grpc-status"));
  return code ? new ConnectError(decodeURIComponent(trailer.get("grpc-message") ?? ""), code) : undefined;
}

function toJson(error: ConnectError): object {
  return { code: codeName(error.code), message: messageOf(error) };
}

function fromJson({ code, message = "" }: { code: string; message?: string }): ConnectError {
  return new ConnectError(message, CODES_BY_NAME.get(code));
}

/** Percent-encoding triples each byte that is not plain ASCII. */
function isTooLong({ rawMessage }: ConnectError): boolean {
  return Buffer.byteLength(rawMessage) * 3 > MAX_ENCODED_MESSAGE_BYTES;
}

/** Well formed, since a cut may split a surrogate pair. */
function messageOf(error: ConnectError): string {
  const { rawMessage } = error;
  return (isTooLong(error) ? `${rawMessage.slice(0, CUT_MESSAGE_CHARACTERS)}…` : rawMessage).toWellFormed();
}
