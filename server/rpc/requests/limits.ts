import { Code, ConnectError } from "@connectrpc/connect";

export const MAX_REQUEST_BYTES = 16 * 1024 * 1024;
/** A request without a token must not cost the parsing of 16 MiB. */
export const MAX_PUBLIC_REQUEST_BYTES = 16 * 1024;
/** An empty message is two bytes on the wire and about a hundred in memory, so a limit on bytes is not enough. */
export const MAX_REQUEST_VALUES = 1_000_000;

export function tooManyBytes(): ConnectError {
  return new ConnectError("the request is over the limit of 16 MiB; split it", Code.ResourceExhausted);
}

export function tooManyPublicBytes(): ConnectError {
  return new ConnectError("the request is over the limit of 16 KiB without a token", Code.ResourceExhausted);
}

export function tooManyValues(): ConnectError {
  return new ConnectError("the request is over the limit of 1,000,000 values; split it", Code.ResourceExhausted);
}

export function undecodable(reason: string): ConnectError {
  const remedy = "check that its bytes match its content type and encoding";
  return new ConnectError(`the request cannot be decoded (${reason}): ${remedy}`, Code.InvalidArgument);
}
