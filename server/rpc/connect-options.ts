import type { DescMessage } from "@bufbuild/protobuf";
import { Code, ConnectError, type ConnectRouterOptions } from "@connectrpc/connect";
import { compressionGzip } from "@connectrpc/connect-node";
import { holdsMoreValuesThan, nestsDeeperThan } from "../../core/json-text.js";
import { binaryOptions, MAX_REQUEST_VALUES, TOO_MANY_VALUES } from "./binary-options.js";
import { withExactNumbers } from "./json-numbers.js";
import { misspelling } from "./json-spelling.js";

const MAX_REQUEST_BYTES = 16 * 1024 * 1024;
const MAX_JSON_DEPTH = 64;
const TOO_DEEP = `the request's JSON is nested deeper than the limit of ${MAX_JSON_DEPTH} levels`;

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** With the request's message, its keys, instants, spans, enum values and numbers are checked too. */
export function jsonOptionsFor(request?: DescMessage): NonNullable<ConnectRouterOptions["jsonOptions"]> {
  const decode = (bytes: Uint8Array): string => {
    const text = utf8.decode(bytes);
    if (nestsDeeperThan(text, MAX_JSON_DEPTH)) throw new ConnectError(TOO_DEEP, Code.InvalidArgument);
    if (holdsMoreValuesThan(text, MAX_REQUEST_VALUES)) throw new ConnectError(TOO_MANY_VALUES, Code.ResourceExhausted);
    const fault = request && misspelling(request, JSON.parse(text));
    if (fault) throw new ConnectError(fault, Code.InvalidArgument);
    return request ? withExactNumbers(request, text) : text;
  };
  // The text decoder is Connect's one hook between a message's bytes and its parser, in all three protocols.
  const options = { ignoreUnknownFields: false, textDecoder: { decode } };
  return options;
}

/** The options that Tocsin's routes expect of a Connect router or adapter. */
export const connectOptions: Readonly<ConnectRouterOptions> = {
  // Holds for a gzipped request's inflated size too.
  readMaxBytes: MAX_REQUEST_BYTES,
  acceptCompression: [compressionGzip],
  // Responses are never compressed: next to its client, a sidecar would only lose time by it.
  compressMinBytes: Number.POSITIVE_INFINITY,
  binaryOptions,
  jsonOptions: jsonOptionsFor(),
};
