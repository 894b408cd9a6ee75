import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import { create, type DescMethod, fromBinary, type Message, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { Code, ConnectError, type ConnectRouter, type ContextValues, type HandlerContext } from "@connectrpc/connect";
import { encodeEnvelope } from "@connectrpc/connect/protocol";
import { binaryOptions } from "../binary-options.js";
import type { NodeRequest } from "./exchange.js";

// Connect's general machinery costs more than a small Arm or Ack itself. So these two, when they come as plain
// gRPC, go straight to their handlers. A request that is unusual in any way is left to Connect, untouched.

const QUICK_PATHS = new Set(["/tocsin.v1.SchedulerService/Arm", "/tocsin.v1.FireService/Ack"]);
const CONTENT_TYPES = new Set(["application/grpc", "application/grpc+proto"]);
const ENVELOPE_HEADER_BYTES = 5;
const MAX_QUICK_BYTES = 1024 * 1024;

/** All that these handlers take from their context. */
type QuickContext = Pick<HandlerContext, "values"> & { requestHeader: Pick<Headers, "get"> };

export interface QuickCall {
  readonly method: DescMethod;
  readonly handle: (request: Message, context: QuickContext) => Promise<MessageInitShape<DescMethod["output"]>>;
}

/** Has the router note the quick calls, by path, as they are added to it. */
export function collectQuickCalls(router: ConnectRouter): ReadonlyMap<string, QuickCall> {
  const calls = new Map<string, QuickCall>();
  const add = router.rpc.bind(router);
  router.rpc = (method, handle, options) => {
    const path = `/${method.parent.typeName}/${method.name}`;
    if (QUICK_PATHS.has(path)) calls.set(path, { method, handle: handle as unknown as QuickCall["handle"] });
    return add(method, handle, options);
  };
  return calls;
}

export function isPlainGrpc(request: NodeRequest): request is Http2ServerRequest {
  const { httpVersion, method, headers } = request;
  return httpVersion === "2.0" && method === "POST" && CONTENT_TYPES.has(headers["content-type"] ?? "");
}

/** The request's message. If it is not one small, uncompressed and valid message, nothing, and the body is put back. */
export function readQuickly(request: Http2ServerRequest, { method }: QuickCall): Promise<Message | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const stopReading = (): unknown => request.off("data", onData).off("close", onEnd).off("end", onEnd).pause();
    const finish = (message?: Message): void => {
      stopReading();
      if (!message) request.unshift(Buffer.concat(chunks));
      resolve(message);
    };
    const onEnd = (): void => {
      stopReading();
      reject(new ConnectError("the request ended before its message was whole", Code.InvalidArgument));
    };
    const onData = (chunk: Buffer): void => {
      chunks.push(chunk);
      bytes += chunk.length;
      const first = chunks[0] as Buffer;
      const isPlain = first.length >= ENVELOPE_HEADER_BYTES && first[0] === 0;
      const wanted = isPlain ? ENVELOPE_HEADER_BYTES + first.readUInt32BE(1) : 0;
      if (bytes > wanted || wanted > MAX_QUICK_BYTES) finish();
      else if (bytes === wanted) finish(decode(method, chunks.length === 1 ? first : Buffer.concat(chunks)));
    };
    request.on("data", onData).on("close", onEnd).on("end", onEnd);
  });
}

/** Rejects, having sent nothing, if the handler does. */
export async function answerQuickly(
  { method, handle }: QuickCall,
  message: Message,
  values: ContextValues,
  { headers }: Http2ServerRequest,
  response: Http2ServerResponse,
): Promise<void> {
  const requestHeader = { get: (name: string) => headers[name]?.toString() ?? null };
  const answer = create(method.output, await handle(message, { values, requestHeader }));
  response.writeHead(200, { "content-type": headers["content-type"] });
  response.addTrailers({ "grpc-status": "0" });
  response.end(encodeEnvelope(0, toBinary(method.output, answer)));
}

function decode(method: DescMethod, envelope: Buffer): Message | undefined {
  try {
    return fromBinary(method.input, envelope.subarray(ENVELOPE_HEADER_BYTES), { ...binaryOptions });
  } catch {
    return undefined;
  }
}
