import type { ConnectRouterOptions } from "@connectrpc/connect";
import { compressionGzip } from "@connectrpc/connect-node";
import { MAX_REQUEST_BYTES } from "./requests/limits.js";

/** The options that Tocsin's routes expect of a Connect router or adapter. */
export const connectOptions: Readonly<ConnectRouterOptions> = {
  readMaxBytes: MAX_REQUEST_BYTES,
  acceptCompression: [compressionGzip],
  // Responses are never compressed: next to its client, a sidecar would only lose time by it.
  compressMinBytes: Number.POSITIVE_INFINITY,
  binaryOptions: { readUnknownFields: false },
  jsonOptions: { ignoreUnknownFields: false },
};
