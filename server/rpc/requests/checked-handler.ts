import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import type { DescMessage } from "@bufbuild/protobuf";
import { Code, ConnectError, type ConnectRouter } from "@connectrpc/connect";
import { quote } from "../../../core/errors.js";
import { ENCODING_HEADERS, ENVELOPE_HEADER_BYTES, envelope, protocolOf } from "../wire.js";
import { checkBinary } from "./binary.js";
import { checkedJson } from "./json.js";
import { MAX_REQUEST_BYTES, tooManyBytes, undecodable } from "./limits.js";

// Connect has no hook between a message's bytes and its decoder, so the checks stand in front of it, as a filter on
// the request's body. The filter cuts the body into messages, inflates and checks each, and passes it on. What it
// throws reaches Connect as an error of the body, which Connect sends to the caller in the caller's protocol.

/** One RPC as Connect offers it to a server: a function from an HTTP request to an HTTP response. */
export type HttpHandler = ConnectRouter["handlers"][number];
export type HttpRequest = Parameters<HttpHandler>[0];
export type HttpResponse = Awaited<ReturnType<HttpHandler>>;

type Chunks = AsyncIterable<Uint8Array>;

/** What a request's headers say of its messages. */
interface Format {
  schema: DescMessage;
  isJson: boolean;
  encoding: string;
}

const COMPRESSED = 1;
const inflate = promisify(gunzip);
const checkedHandlers = new WeakSet<HttpHandler>();

/** The handler behind the checks. One that has them already is returned as it is. */
export function withRequestChecks(handler: HttpHandler): HttpHandler {
  if (checkedHandlers.has(handler)) return handler;
  const checked = Object.assign((request: HttpRequest) => handler(filtered(request, handler.method.input)), handler);
  checkedHandlers.add(checked);
  return checked;
}

function filtered(request: HttpRequest, schema: DescMessage): HttpRequest {
  const { body } = request;
  // A host's own body parser has been there first.
  if (typeof body !== "object" || body === null || !(Symbol.asyncIterator in body)) return request;
  const header = new Headers(request.header);
  const contentType = header.get("content-type") ?? "";
  const protocol = protocolOf(contentType);
  const encoding = header.get(ENCODING_HEADERS[protocol]) ?? "identity";
  const format = { schema, isJson: /^[^;]*json/i.test(contentType), encoding };
  // Connect gets other bytes than were sent. It still sees an encoding that is unknown, and refuses it.
  if (encoding === "gzip") header.delete(ENCODING_HEADERS[protocol]);
  header.delete("content-length");
  return { ...request, header, body: (protocol === "connect-unary" ? wholeBody : envelopes)(body as Chunks, format) };
}

async function* wholeBody(body: Chunks, format: Format): Chunks {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    if (size > MAX_REQUEST_BYTES) throw tooManyBytes();
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks.splice(0));
  yield checked(format.encoding === "identity" ? bytes : await inflated(bytes, format), format);
}

async function* envelopes(body: Chunks, format: Format): Chunks {
  let chunks: Uint8Array[] = [];
  let size = 0;
  // Chunks are joined only once this much has come, so that a long message is copied once.
  let wanted = ENVELOPE_HEADER_BYTES;
  for await (const chunk of body) {
    chunks.push(chunk);
    size += chunk.length;
    if (size < wanted) continue;
    let rest = Buffer.concat(chunks);
    for (wanted = envelopeSize(rest); rest.length >= wanted; wanted = envelopeSize(rest)) {
      const flags = rest[0] as number;
      if (flags > COMPRESSED) throw undecodable(`its envelope has the flags ${flags}`);
      const sent = rest.subarray(ENVELOPE_HEADER_BYTES, wanted);
      const message = checked(flags === COMPRESSED ? await inflated(sent, format) : sent, format);
      yield message === sent ? rest.subarray(0, wanted) : envelope(0, message);
      rest = rest.subarray(wanted);
    }
    chunks = [rest];
    size = rest.length;
  }
  if (size > 0) throw new ConnectError("the request ended before its message was whole", Code.InvalidArgument);
}

/** The size of the envelope with which the bytes start, as far as they tell. */
function envelopeSize(bytes: Buffer): number {
  const length = bytes.length < ENVELOPE_HEADER_BYTES ? 0 : bytes.readUInt32BE(1);
  if (length > MAX_REQUEST_BYTES) throw tooManyBytes();
  return ENVELOPE_HEADER_BYTES + length;
}

async function inflated(bytes: Uint8Array, { encoding }: Format): Promise<Uint8Array> {
  if (encoding !== "gzip") throw undecodable(`it is compressed, and its encoding is ${quote(encoding)}, not gzip`);
  try {
    return await inflate(bytes, { maxOutputLength: MAX_REQUEST_BYTES });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw code === "ERR_BUFFER_TOO_LARGE" ? tooManyBytes() : undecodable(`gzip: ${message}`);
  }
}

function checked(bytes: Uint8Array, { schema, isJson }: Format): Uint8Array {
  if (isJson) return checkedJson(schema, bytes);
  checkBinary(schema, bytes);
  return bytes;
}
