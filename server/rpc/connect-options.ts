import { Code, ConnectError, type ConnectRouterOptions } from "@connectrpc/connect";
import { compressionGzip } from "@connectrpc/connect-node";
import { nestsDeeperThan } from "../bundle/index.js";

const MAX_REQUEST_BYTES = 16 * 1024 * 1024;
const MAX_JSON_DEPTH = 64;

const utf8 = new TextDecoder("utf-8", { fatal: true });

const jsonOptions = {
  ignoreUnknownFields: false,
  // Connect's one hook between a message's bytes and JSON.parse, in all three protocols.
  textDecoder: {
    decode(bytes: Uint8Array): string {
      const text = utf8.decode(bytes);
      if (nestsDeeperThan(text, MAX_JSON_DEPTH)) {
        const message = `the request's JSON is nested deeper than the limit of ${MAX_JSON_DEPTH} levels`;
        throw new ConnectError(message, Code.InvalidArgument);
      }
      return text;
    },
  },
};

/** The options that Tocsin's routes expect of a Connect router or adapter. */
export const connectOptions: Readonly<ConnectRouterOptions> = {
  // Holds for a gzipped request's inflated size too.
  readMaxBytes: MAX_REQUEST_BYTES,
  acceptCompression: [compressionGzip],
  // Responses are never compressed: next to its client, a sidecar would only lose time by it.
  compressMinBytes: Number.POSITIVE_INFINITY,
  jsonOptions,
};
