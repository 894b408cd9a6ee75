import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import type { DescMessage, DescMethod, Message } from "@bufbuild/protobuf";
import { Code, ConnectError, type ConnectRouter, createContextKey, createContextValues } from "@connectrpc/connect";
import { quote } from "../../../core/errors.js";
import { ownTurn } from "../../engine/time-slices.js";
import { ROLE } from "../auth/roles.js";
import { ENCODING_HEADERS, ENVELOPE_HEADER_BYTES, envelope, protocolOf } from "../wire.js";
import type { Admission, HeldRequest, SizeClass } from "./admission.js";
import { checkBinary } from "./binary.js";
import { BodyReader } from "./body-reader.js";
import { DecoderThread } from "./decoder-thread.js";
import { checkedJson } from "./json.js";
import {
  MAX_PUBLIC_REQUEST_BYTES,
  MAX_REQUEST_BYTES,
  tooManyBytes,
  tooManyPublicBytes,
  undecodable,
} from "./limits.js";

// Connect has no hook between a message's bytes and its decoder, so the checks stand in front of it, as a filter on
// the request's body. The filter cuts the body into messages, has each admitted, inflates and checks it, and passes it
// on. What it throws reaches Connect as an error of the body, which Connect sends to the caller in the caller's protocol.
//
// A large message is decoded in a thread. Connect then gets an empty one in its place, and the RPC's implementation
// finds the real one in its context. Interceptors would see the empty one, so this is only for Tocsin's own routers.

/** One RPC as Connect offers it to a server: a function from an HTTP request to an HTTP response. */
export type HttpHandler = ConnectRouter["handlers"][number];
export type HttpRequest = Parameters<HttpHandler>[0];
export type HttpResponse = Awaited<ReturnType<HttpHandler>>;

type Chunks = AsyncIterable<Uint8Array>;

/** What the filter knows of the message that Connect has just been given. */
export interface Intake {
  /** The real message, if Connect's is a stand-in. */
  decoded?: Message | undefined;
  /** A stream's implementation takes this away, to release it with the answer. Otherwise the filter releases it. */
  held?: HeldRequest | undefined;
}

export const INTAKE = createContextKey<Intake | undefined>(undefined, { description: "the latest request" });

export interface CheckOptions {
  admission: Admission;
  /** Only if the implementation takes its requests through `realRequest`, with no interceptor before it. */
  decodesInThread?: boolean;
}

/** One call, with what its headers say of its messages. */
interface Call extends CheckOptions {
  schema: DescMessage;
  isJson: boolean;
  encoding: string;
  /** Whether its caller has no token. */
  isPublic: boolean;
  /** Whether it carries any number of requests. */
  isStream: boolean;
  signal: AbortSignal;
  intake: Intake;
}

const COMPRESSED = 1;
/** A larger message is decoded in a turn of its own, since many can arrive in one. */
const MAX_SHARED_TURN_BYTES = 64 * 1024;
/** A larger one would hold the event loop for over 40 ms at worst. */
const MAX_INLINE_BYTES = 320 * 1024;
const inflate = promisify(gunzip);
const checkedHandlers = new WeakSet<HttpHandler>();
/** Each size class has its own, so that a request waits for no larger one here either. */
const threads = new WeakMap<SizeClass, DecoderThread>();

/** The handler behind the checks. One that has them already is returned as it is. */
export function withRequestChecks(handler: HttpHandler, options: CheckOptions): HttpHandler {
  if (checkedHandlers.has(handler)) return handler;
  const { input: schema, methodKind } = handler.method;
  const isStream = methodKind === "bidi_streaming" || methodKind === "client_streaming";
  async function handle(request: HttpRequest): Promise<HttpResponse> {
    const intake: Intake = {};
    try {
      return await handler(
        filtered(request, handler.method, { ...options, schema, isStream, intake, signal: request.signal }),
      );
    } finally {
      // Connect responds once the implementation has its answer, or its first one.
      if (!isStream) intake.held?.release();
    }
  }
  const checked = Object.assign(handle, handler);
  checkedHandlers.add(checked);
  return checked;
}

/** The request for which Connect has given an implementation this message. */
export function realRequest<Request>(message: Request, intake: Intake | undefined): Request {
  if (!intake?.decoded) return message;
  const { decoded } = intake;
  intake.decoded = undefined;
  return decoded as Request;
}

function filtered(
  request: HttpRequest,
  method: DescMethod,
  known: Omit<Call, "isJson" | "encoding" | "isPublic">,
): HttpRequest {
  const { body } = request;
  // A host's own body parser has been there first.
  if (typeof body !== "object" || body === null || !(Symbol.asyncIterator in body)) return request;
  const header = new Headers(request.header);
  const contentType = header.get("content-type") ?? "";
  const protocol = protocolOf(contentType);
  const encoding = header.get(ENCODING_HEADERS[protocol]) ?? "identity";
  const isPublic = request.contextValues?.get(ROLE) === "public";
  const admission = isPublic ? known.admission.forPublic : known.admission.roomFor(method);
  const call = { ...known, admission, isPublic, isJson: /^[^;]*json/i.test(contentType), encoding };
  const announcedBytes = Math.max(Number.parseInt(header.get("content-length") ?? "", 10) || 0, 0);
  // Connect gets other bytes than were sent. It still sees an encoding that is unknown, and refuses it.
  if (encoding === "gzip") header.delete(ENCODING_HEADERS[protocol]);
  header.delete("content-length");
  const contextValues = call.decodesInThread
    ? (request.contextValues ?? createContextValues()).set(INTAKE, call.intake)
    : request.contextValues;
  const messages =
    protocol === "connect-unary" ? wholeBody(body as Chunks, announcedBytes, call) : envelopes(body as Chunks, call);
  return { ...request, header, contextValues, body: messages };
}

async function* wholeBody(body: Chunks, announcedBytes: number, call: Call): Chunks {
  const reader = new BodyReader(body);
  const held = call.admission.open(announcedBytes);
  call.intake.held = held;
  try {
    // Checked first, so that a request which can never pass is not told to try again.
    checkSize(announcedBytes, call);
    const sent = await reader.take(maxBytesOf(call) + 1, held, announcedBytes);
    checkSize(sent.length, call);
    yield await checked(sent, call.encoding !== "identity", held, call);
  } finally {
    reader.close();
  }
}

async function* envelopes(body: Chunks, call: Call): Chunks {
  const { admission, intake, isStream, signal } = call;
  const reader = new BodyReader(body);
  // A stream that is given up while its implementation has a message may never ask for the next.
  const release = (): void => intake.held?.release();
  try {
    for (let head = await readHead(reader); head; head = isStream ? await readHead(reader) : undefined) {
      checkSize(head.length, call);
      const held = admission.open(head.length);
      intake.held = held;
      const sent = await reader.take(head.length, held);
      if (sent.length < head.length) throw cutShort();
      // Connect waits for the end too, but by then the request would hold a turn that no stall can cost it.
      if (!isStream && (await readHead(reader, held))) {
        throw new ConnectError("protocol error: received extra input message", Code.Unimplemented);
      }
      const message = envelope(0, await checked(sent, head.isCompressed, held, call));
      if (!isStream) return yield message;
      signal.throwIfAborted();
      // Reflection takes no intake, and asks for the next message only once its caller has read the answer, if ever.
      if (!call.decodesInThread) release();
      signal.addEventListener("abort", release);
      yield message;
      signal.removeEventListener("abort", release);
      release();
    }
  } finally {
    if (isStream) release();
    reader.close();
  }
}

/** What the next envelope says of its message. Nothing at the end of the body. */
async function readHead(reader: BodyReader, held?: HeldRequest) {
  const bytes = await reader.take(ENVELOPE_HEADER_BYTES, held);
  if (bytes.length === 0) return undefined;
  if (bytes.length < ENVELOPE_HEADER_BYTES) throw cutShort();
  const [flags, length] = [bytes.readUInt8(0), bytes.readUInt32BE(1)];
  if (flags > COMPRESSED) throw undecodable(`its envelope has the flags ${flags}`);
  return { length, isCompressed: flags === COMPRESSED };
}

function maxBytesOf({ isPublic }: Call): number {
  return isPublic ? MAX_PUBLIC_REQUEST_BYTES : MAX_REQUEST_BYTES;
}

function checkSize(bytes: number, call: Call): void {
  if (bytes > maxBytesOf(call)) throw call.isPublic ? tooManyPublicBytes() : tooManyBytes();
}

function cutShort(): ConnectError {
  return new ConnectError("the request ended before its message was whole", Code.InvalidArgument);
}

/** Waits for the message's turn, and gives the bytes that Connect is to decode. */
async function checked(sent: Buffer, isCompressed: boolean, held: HeldRequest, call: Call): Promise<Uint8Array> {
  const { schema, isJson, intake } = call;
  if (!isCompressed) await held.run(call.signal);
  const bytes = isCompressed ? await inflated(sent, held, call) : sent;
  if (call.decodesInThread && bytes.length > MAX_INLINE_BYTES) {
    const thread = threads.get(held.sizeClass) ?? new DecoderThread();
    threads.set(held.sizeClass, thread);
    intake.decoded = await thread.decode({ typeName: schema.typeName, isJson, bytes });
    return Buffer.from(isJson ? "{}" : "");
  }
  if (bytes.length > MAX_SHARED_TURN_BYTES) await ownTurn();
  if (isJson) return checkedJson(schema, bytes);
  checkBinary(schema, bytes);
  return bytes;
}

async function inflated(bytes: Buffer, held: HeldRequest, { encoding, signal }: Call): Promise<Uint8Array> {
  if (encoding !== "gzip") throw undecodable(`it is compressed, and its encoding is ${quote(encoding)}, not gzip`);
  // Gzip ends with the size of its content. That can be a lie, or the size of only the last of several members.
  const statedBytes = bytes.length < 4 ? 0 : bytes.readUInt32LE(bytes.length - 4);
  for (const size of statedBytes < MAX_REQUEST_BYTES ? [statedBytes + 1, MAX_REQUEST_BYTES] : [MAX_REQUEST_BYTES]) {
    await held.run(signal, size);
    try {
      return await inflate(bytes, { maxOutputLength: size });
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      if (code !== "ERR_BUFFER_TOO_LARGE") throw undecodable(`gzip: ${message}`);
    }
  }
  throw tooManyBytes();
}
