import { Code } from "@connectrpc/connect";

// The few facts of the gRPC, gRPC-Web and Connect specifications that Tocsin needs outside Connect's handlers.

/** Whatever is none of the others is taken for unary Connect, which is plain HTTP. */
export type Protocol = "grpc" | "grpc-web" | "connect-stream" | "connect-unary";

export function protocolOf(contentType: string): Protocol {
  if (/^application\/grpc(?:$|[+;])/i.test(contentType)) return "grpc";
  if (/^application\/grpc-web(?:$|[+;-])/i.test(contentType)) return "grpc-web";
  return /^application\/connect\+/i.test(contentType) ? "connect-stream" : "connect-unary";
}

/** The header that names a message's compression. */
export const ENCODING_HEADERS: Readonly<Record<Protocol, string>> = {
  grpc: "grpc-encoding",
  "grpc-web": "grpc-encoding",
  "connect-stream": "connect-content-encoding",
  "connect-unary": "content-encoding",
};

/** Except in unary Connect, each message travels in an envelope: a byte of flags, four of length, and the message. */
export const ENVELOPE_HEADER_BYTES = 5;

export function envelope(flags: number, data: Uint8Array): Buffer {
  const bytes = Buffer.allocUnsafe(ENVELOPE_HEADER_BYTES + data.length);
  bytes[0] = flags;
  bytes.writeUInt32BE(data.length, 1);
  bytes.set(data, ENVELOPE_HEADER_BYTES);
  return bytes;
}

/** As Connect's JSON and the metrics spell a code: `not_found`. */
export function codeName(code: Code): string {
  return Code[code].replace(/\B[A-Z]/g, "_$&").toLowerCase();
}

/** A body of one chunk. */
export async function* bodyOf(bytes: Uint8Array): AsyncIterable<Uint8Array> {
  yield bytes;
}
