import { Code, ConnectError } from "@connectrpc/connect";
import {
  createAsyncIterable,
  encodeEnvelope,
  readAllBytes,
  type UniversalServerResponse,
} from "@connectrpc/connect/protocol";
import * as connect from "@connectrpc/connect/protocol-connect";
import * as grpc from "@connectrpc/connect/protocol-grpc";
import * as grpcWeb from "@connectrpc/connect/protocol-grpc-web";
import { TOO_MANY_VALUES } from "../binary-options.js";

/** The ways in which an error travels. Whatever is none of the others is answered as unary Connect, in JSON. */
type Protocol = "grpc" | "grpc-web" | "connect-stream" | "connect-unary";

export interface Answer extends UniversalServerResponse {
  /** The code of its error, if it has one. That of a stream is known once the body has been read. */
  code?: Code | undefined;
}

const ENVELOPE_HEADER_BYTES = 5;
/** gRPC sends the message as a trailer, and clients drop trailers past 8 KiB. */
const MAX_ENCODED_MESSAGE_BYTES = 4096;
const CUT_MESSAGE_CHARACTERS = 400;
/** How Connect words the faults in a request's bytes that it reports as `internal`. */
const UNDECODABLE = /^(?:parse binary|decompression failed|received compressed envelope)/;

const endStream = connect.createEndStreamSerialization(undefined);

function protocolOf(contentType: string): Protocol {
  if (grpc.contentTypeRegExp.test(contentType)) return "grpc";
  if (grpcWeb.contentTypeRegExp.test(contentType)) return "grpc-web";
  return connect.contentTypeStreamRegExp.test(contentType) ? "connect-stream" : "connect-unary";
}

/** The error, in the protocol that the request's content type names. Only unary Connect uses `httpStatus`. */
export function errorResponse(
  contentType: string,
  error: ConnectError,
  httpStatus = connect.codeToHttpStatus(error.code),
): Answer {
  const { code } = error;
  const protocol = protocolOf(contentType);
  if (protocol === "connect-unary") {
    const header = new Headers({ "content-type": connect.contentTypeUnaryJson });
    return {
      code,
      status: httpStatus,
      header,
      body: createAsyncIterable([connect.errorToJsonBytes(error, undefined)]),
    };
  }
  const header = new Headers({ "content-type": contentType });
  if (protocol === "grpc") return { code, status: 200, header, trailer: setStatus(new Headers(), error) };
  return { code, status: 200, header, body: createAsyncIterable([lastEnvelope(protocol, error)]) };
}

/**
 * Makes an undecodable request the caller's fault, and cuts a message that echoes a huge one. Connect
 * raises these errors before any interceptor runs, so they can only be revised on their way out.
 */
export async function reviseErrors(contentType: string, answer: UniversalServerResponse): Promise<Answer> {
  const protocol = protocolOf(contentType);
  const { body, trailer } = answer;
  if (body === undefined) return answer;
  const result: Answer = { ...answer };
  const inspect: typeof revise = (error) => {
    const revised = revise(error);
    result.code = (revised ?? error)?.code;
    return revised;
  };
  if (protocol === "grpc")
    return trailer ? Object.assign(result, { body: reviseTrailer(body, trailer, inspect) }) : answer;
  if (protocol !== "connect-unary") return Object.assign(result, { body: reviseLastEnvelope(body, protocol, inspect) });
  if (answer.status === 200) return answer;
  const bytes = await readAllBytes(body, Number.POSITIVE_INFINITY);
  const revised = inspect(connect.errorFromJsonBytes(bytes, undefined, new ConnectError("unreadable error")));
  return revised ? errorResponse(contentType, revised) : { ...result, body: createAsyncIterable([bytes]) };
}

async function* reviseTrailer(
  body: AsyncIterable<Uint8Array>,
  trailer: Headers,
  inspect: typeof revise,
): AsyncIterable<Uint8Array> {
  yield* body;
  const error = grpc.findTrailerError(trailer);
  if (error !== undefined) setStatus(trailer, inspect(error) ?? new ConnectError(error.rawMessage, error.code));
}

function setStatus(trailer: Headers, error: ConnectError): Headers {
  grpc.setTrailerStatus(trailer, error);
  // Connect also escapes ":", "," and "/", which @grpc/grpc-js would show to its users as %3A, %2C and %2F.
  trailer.set(grpc.headerGrpcMessage, encodeURI(error.rawMessage));
  return trailer;
}

/** Connect yields each envelope as one chunk. */
async function* reviseLastEnvelope(
  body: AsyncIterable<Uint8Array>,
  protocol: Protocol,
  inspect: typeof revise,
): AsyncIterable<Uint8Array> {
  for await (const envelope of body) {
    const isMessage = envelope[0] === 0;
    const revised = isMessage ? undefined : inspect(errorIn(envelope.subarray(ENVELOPE_HEADER_BYTES), protocol));
    yield revised ? lastEnvelope(protocol, revised) : envelope;
  }
}

function errorIn(data: Uint8Array, protocol: Protocol): ConnectError | undefined {
  return protocol === "grpc-web" ? grpc.findTrailerError(grpcWeb.trailerParse(data)) : endStream.parse(data).error;
}

function lastEnvelope(protocol: Protocol, error: ConnectError): Uint8Array {
  return protocol === "grpc-web"
    ? encodeEnvelope(grpcWeb.trailerFlag, grpcWeb.trailerSerialize(grpc.setTrailerStatus(new Headers(), error)))
    : encodeEnvelope(connect.endStreamFlag, endStream.serialize({ metadata: new Headers(), error }));
}

function revise(error: ConnectError | undefined): ConnectError | undefined {
  if (error === undefined) return undefined;
  const { code, rawMessage } = error;
  if (code === Code.Internal && rawMessage.endsWith(TOO_MANY_VALUES)) {
    return new ConnectError(TOO_MANY_VALUES, Code.ResourceExhausted);
  }
  if (code === Code.Internal && UNDECODABLE.test(rawMessage)) {
    const remedy = "check that its bytes match its content type and encoding";
    return new ConnectError(`the request cannot be decoded (${rawMessage}): ${remedy}`, Code.InvalidArgument);
  }
  if (code === Code.ResourceExhausted && rawMessage.includes("readMaxBytes")) {
    return new ConnectError("the request is over the limit of 16 MiB; split it", code);
  }
  // Percent-encoding triples each byte that is not plain ASCII.
  const escapedBytes = Buffer.byteLength(rawMessage) * 3;
  if (escapedBytes <= MAX_ENCODED_MESSAGE_BYTES) return undefined;
  // Through a Buffer, which mends a surrogate pair that the cut splits.
  return new ConnectError(`${Buffer.from(rawMessage.slice(0, CUT_MESSAGE_CHARACTERS))}…`, code);
}
