import type { SecureContext } from "node:tls";
import { Code, ConnectError } from "@connectrpc/connect";
import { DEFAULT_ADDRESS, joinHostPort, splitAddress } from "../../core/address.js";
import { invalid } from "../arguments.js";
import type { Current } from "./credentials.js";

const NOT_TLS = "TLS files are given, so use https://HOST:PORT or leave them out";

/** Where a sidecar listens. */
export interface Address {
  /** As the user gave it, for messages. */
  text: string;
  /** The origin of requests. */
  baseUrl: string;
  /** The same place in gRPC's name syntax. */
  grpcTarget: string;
  tls: boolean;
  /** Default: Node's authorities, and no client certificate. */
  secureContext?: Current<SecureContext>;
  socketPath?: string;
}

/** With a `secureContext`, a bare HOST:PORT means TLS, so that a token never goes out in plain text by a slip. */
export function parseAddress(given?: string, secureContext?: Current<SecureContext>): Address {
  const text = (given ?? (process.env.TOCSIN_ADDRESS || DEFAULT_ADDRESS)).trim();
  const parts = splitAddress(text);
  if (parts?.kind === "unix" && parts.path !== "") {
    if (secureContext) throw invalid("address", text, NOT_TLS);
    return { text, baseUrl: "http://localhost", grpcTarget: `unix:${parts.path}`, tls: false, socketPath: parts.path };
  }
  if (parts?.kind !== "tcp" || parts.port === 0) throw unreadable(text);
  const { scheme = secureContext ? "https" : "http", host, port } = parts;
  const origin = `${scheme}://${joinHostPort(host, port)}`;
  if (!URL.canParse(origin)) throw unreadable(text);
  const url = new URL(origin);
  const tls = scheme === "https";
  if (secureContext && !tls) throw invalid("address", text, NOT_TLS);
  return { text, baseUrl: url.origin, grpcTarget: `dns:${url.hostname}:${port}`, tls, secureContext };
}

function unreadable(text: string): ConnectError {
  return text.includes("@")
    ? new ConnectError("address holds a user name or password: leave them out", Code.InvalidArgument)
    : invalid("address", text, "use HOST:PORT, http://HOST:PORT, https://HOST:PORT or unix:PATH");
}

export function unreachable(address: Address, cause: ConnectError): ConnectError {
  const remedy = `check that it is running there${address.tls ? " with TLS, and the certificates of both sides" : ""}`;
  const message = `cannot reach Tocsin at ${address.text} (${cause.rawMessage}): ${remedy}`;
  return new ConnectError(message, Code.Unavailable, undefined, undefined, cause);
}
