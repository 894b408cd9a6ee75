import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import { create, type DescMethod, fromBinary, type Message, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { Code, ConnectError, createContextValues } from "@connectrpc/connect";
import { admit } from "../auth/admit.js";
import type { UnaryHandler } from "../auth/authorize.js";
import { LIMIT } from "../auth/limits.js";
import { ROLE } from "../auth/roles.js";
import type { Tokens } from "../auth/tokens.js";
import { connectOptions } from "../connect-options.js";
import type { Admission, HeldRequest } from "../requests/admission.js";
import { checkBinary } from "../requests/binary.js";
import type { CallListener } from "../services/request-stream.js";
import { ENVELOPE_HEADER_BYTES, envelope } from "../wire.js";
import type { NodeRequest, NodeResponse } from "./exchange.js";
import type { Guard } from "./site-guard.js";

// The server's one way around Connect. Generated clients send each Arm, Ack and PutJob as a unary call, and Connect's pipeline
// costs more than such a call itself. So one that comes as plain gRPC goes straight to its handler, after the same
// guards, tokens and checks. A request that is unusual in any way is left to Connect, untouched.

const CONTENT_TYPES = new Set(["application/grpc", "application/grpc+proto"]);
/** Beside a larger call, Connect's pipeline costs little. */
const MAX_QUICK_BYTES = 64 * 1024;
/** Unary calls run to their end. */
const NEVER = new AbortController().signal;

interface QuickOptions {
  quick?: ReadonlyMap<DescMethod, UnaryHandler>;
  admission: Admission;
  guards: readonly Guard[];
  tokens?: Tokens;
  onCall?: CallListener;
}

/** Whether the request was a quick call, and is answered. Rejects with an error that is still to be sent. */
type TryQuickly = (request: NodeRequest, response: NodeResponse) => Promise<boolean>;

export function createQuickCalls({ quick, admission, guards, tokens, onCall }: QuickOptions): TryQuickly {
  const callsByPath = new Map(
    [...(quick ?? [])].map(([method, handle]) => [`/${method.parent.typeName}/${method.name}`, { method, handle }]),
  );

  return async (request, response) => {
    const call = callsByPath.get(request.url ?? "");
    if (!call || !isPlainGrpc(request) || guards.some((guard) => guard(request))) return false;
    const { method, handle } = call;
    const { headers } = request;
    const admitted = admit(tokens, { authorization: headers.authorization, method, signal: NEVER });
    if (admitted instanceof ConnectError) return false;

    const values = createContextValues().set(ROLE, admitted.role);
    if (admitted.limit) values.set(LIMIT, admitted.limit);
    const requestHeader = { get: (name: string) => headers[name]?.toString() ?? null };
    const held = admission.roomFor(method).open();
    let answer: MessageInitShape<DescMethod["output"]>;
    try {
      const message = await readMessage(request, method, held);
      if (!message) return false;
      answer = (await handle(message as never, { values, requestHeader })) as typeof answer;
    } finally {
      held.release();
    }
    const bytes = toBinary(method.output, create(method.output, answer));
    (response as Http2ServerResponse).writeHead(200, { "content-type": headers["content-type"] });
    response.addTrailers({ "grpc-status": "0" });
    response.end(envelope(0, bytes));
    request.resume();
    onCall?.(method, undefined);
    return true;
  };
}

function isPlainGrpc(request: NodeRequest): request is Http2ServerRequest {
  const { httpVersion, method, headers } = request;
  return httpVersion === "2.0" && method === "POST" && CONTENT_TYPES.has(headers["content-type"] ?? "");
}

/**
 * The request's message. If it is not one small, uncompressed and valid message that can run at once, nothing, and the
 * body is put back.
 */
function readMessage(request: Http2ServerRequest, method: DescMethod, held: HeldRequest): Promise<Message | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const stopReading = (): unknown => request.off("data", onData).off("close", onEnd).off("end", onEnd).pause();
    const finish = (message?: Message): void => {
      stopReading();
      if (!message) request.unshift(Buffer.concat(chunks));
      resolve(message);
    };
    const fail = (error: unknown): void => {
      stopReading();
      reject(error);
    };
    const onEnd = (): void =>
      fail(new ConnectError("the request ended before its message was whole", Code.InvalidArgument));
    held.onEvicted = fail;
    const onData = (chunk: Buffer): void => {
      chunks.push(chunk);
      bytes += chunk.length;
      const first = chunks[0] as Buffer;
      const isPlain = first.length >= ENVELOPE_HEADER_BYTES && first[0] === 0;
      const wanted = isPlain ? ENVELOPE_HEADER_BYTES + first.readUInt32BE(1) : 0;
      try {
        if (bytes <= wanted && wanted <= MAX_QUICK_BYTES) held.add(chunk.length);
      } catch (error) {
        fail(error);
        return;
      }
      if (bytes > wanted || wanted > MAX_QUICK_BYTES) finish();
      else if (bytes < wanted) return;
      else finish(held.tryToRun() ? decode(method, chunks.length === 1 ? first : Buffer.concat(chunks)) : undefined);
    };
    request.on("data", onData).on("close", onEnd).on("end", onEnd);
  });
}

function decode({ input }: DescMethod, enveloped: Buffer): Message | undefined {
  const bytes = enveloped.subarray(ENVELOPE_HEADER_BYTES);
  try {
    checkBinary(input, bytes);
    return fromBinary(input, bytes, connectOptions.binaryOptions);
  } catch {
    return undefined;
  }
}
