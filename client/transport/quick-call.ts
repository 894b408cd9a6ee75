import { constants, type IncomingHttpHeaders, type OutgoingHttpHeaders } from "node:http2";
import { unescape as percentDecoded } from "node:querystring";
import {
  create,
  type DescMessage,
  type DescMethodUnary,
  fromBinary,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";
import { Code, ConnectError, type UnaryResponse } from "@connectrpc/connect";
import type { Http2SessionManager } from "@connectrpc/connect-node";
import { READ_MAX_BYTES } from "./connection.js";

// The client's one way around Connect. connect-node's pipeline costs more than a small Arm, Ack or put itself, so when one
// of those is sent as a unary call, it is written straight to the HTTP/2 session, by the gRPC specification.

/** A message's envelope starts with a byte of flags and four of length. */
const ENVELOPE_HEADER_BYTES = 5;

/** What gRPC makes of an HTTP status that comes with no status of its own, as from a proxy. */
const CODES_BY_HTTP_STATUS: Readonly<Record<number, Code>> = {
  400: Code.Internal,
  401: Code.Unauthenticated,
  403: Code.PermissionDenied,
  404: Code.Unimplemented,
  429: Code.Unavailable,
  502: Code.Unavailable,
  503: Code.Unavailable,
  504: Code.Unavailable,
};

export interface QuickCall<I extends DescMessage, O extends DescMessage> {
  readonly method: DescMethodUnary<I, O>;
  readonly input: MessageInitShape<I>;
  readonly headers: OutgoingHttpHeaders;
  readonly signal: AbortSignal | undefined;
  readonly timeoutMs: number | undefined;
  /** The error for a call that got no answer. */
  readonly unreachable: (cause: ConnectError) => ConnectError;
}

interface Reply {
  readonly headers: IncomingHttpHeaders;
  readonly trailers: IncomingHttpHeaders;
  readonly body: Buffer;
}

/** One unary gRPC call. */
export async function callQuickly<I extends DescMessage, O extends DescMessage>(
  sessions: Http2SessionManager,
  call: QuickCall<I, O>,
): Promise<UnaryResponse<I, O>> {
  const { method } = call;
  const { headers, trailers, body } = await exchange(sessions, call, encode(call));
  if (trailers["grpc-status"] !== "0") throw errorIn({ ...headers, ...trailers });
  if (body.length < ENVELOPE_HEADER_BYTES || body.length !== ENVELOPE_HEADER_BYTES + body.readUInt32BE(1)) {
    throw call.unreachable(new ConnectError("the answer was cut short"));
  }
  return {
    stream: false,
    service: method.parent,
    method,
    message: fromBinary(method.output, body.subarray(ENVELOPE_HEADER_BYTES)),
    get header() {
      return webHeaders(headers);
    },
    get trailer() {
      return webHeaders(trailers);
    },
  };
}

function encode<I extends DescMessage>({ method, input }: QuickCall<I, DescMessage>): Uint8Array {
  try {
    const message = toBinary(method.input, create(method.input, input));
    const envelope = Buffer.concat([Buffer.alloc(ENVELOPE_HEADER_BYTES), message]);
    envelope.writeUInt32BE(message.length, 1);
    return envelope;
  } catch (error) {
    throw new ConnectError(`serialize binary: ${(error as Error).message}`, Code.Internal);
  }
}

function exchange<I extends DescMessage>(
  sessions: Http2SessionManager,
  { method, signal, timeoutMs, ...call }: QuickCall<I, DescMessage>,
  request: Uint8Array,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    let cancel: (() => void) | undefined;
    let isOver = false;
    const end = (outcome: Reply | ConnectError): void => {
      if (isOver) return;
      isOver = true;
      clearTimeout(timer);
      signal?.removeEventListener("abort", onAbort);
      if (!(outcome instanceof ConnectError)) {
        resolve(outcome);
        return;
      }
      cancel?.();
      reject(outcome);
    };
    const onAbort = (): void => end(ConnectError.from(signal?.reason, Code.Canceled));
    const onBreak = (reason: unknown): void => end(call.unreachable(ConnectError.from(reason)));
    const onTimeout = (): void => end(new ConnectError("the operation timed out", Code.DeadlineExceeded));
    const timer = timeoutMs && timeoutMs > 0 ? setTimeout(onTimeout, timeoutMs) : undefined;
    if (signal?.aborted) return onAbort();
    signal?.addEventListener("abort", onAbort);

    const headers = { ...call.headers, "content-type": "application/grpc+proto", te: "trailers" };
    sessions.request("POST", `/${method.parent.typeName}/${method.name}`, headers, {}).then((stream) => {
      cancel = () => stream.close(constants.NGHTTP2_CANCEL);
      const chunks: Buffer[] = [];
      let bytes = 0;
      let answer: IncomingHttpHeaders | undefined;
      let trailers: IncomingHttpHeaders | undefined;
      stream.on("error", onBreak);
      stream.on("response", (received) => {
        answer = received;
      });
      stream.on("trailers", (received) => {
        trailers = received;
      });
      stream.on("data", (chunk: Buffer) => {
        sessions.notifyResponseByteRead(stream);
        chunks.push(chunk);
        bytes += chunk.length;
        if (bytes > READ_MAX_BYTES) end(new ConnectError("the answer is over 16 MiB", Code.ResourceExhausted));
      });
      const onEnd = (): void => {
        // A refusal may come as headers alone.
        const isWhole = trailers || answer?.["grpc-status"] || Number(answer?.[":status"]) !== 200;
        if (answer && isWhole) end({ headers: answer, trailers: trailers ?? {}, body: Buffer.concat(chunks) });
        else onBreak("the connection ended before the answer");
      };
      stream.on("end", onEnd).on("close", () => isOver || onEnd());
      if (isOver) cancel();
      else stream.end(request);
    }, onBreak);
  });
}

function errorIn(fields: IncomingHttpHeaders): ConnectError {
  const httpStatus = Number(fields[":status"]);
  const code = Number(fields["grpc-status"]);
  const metadata = webHeaders(fields);
  if (code in Code) return new ConnectError(percentDecoded(String(fields["grpc-message"] ?? "")), code, metadata);
  return new ConnectError(`HTTP ${httpStatus}`, CODES_BY_HTTP_STATUS[httpStatus] ?? Code.Unknown, metadata);
}

function webHeaders(headers: IncomingHttpHeaders): Headers {
  const entries = Object.entries(headers).filter(([name]) => !name.startsWith(":"));
  return new Headers(entries.map(([name, value]) => [name, String(value)]));
}
