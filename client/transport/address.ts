import type { SecureContext } from "node:tls";
import { Code, ConnectError } from "@connectrpc/connect";
import { invalid } from "../arguments.js";
import type { Current } from "./credentials.js";

const DEFAULT_ADDRESS = "127.0.0.1:7446";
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
  const socketPath = /^unix:(?:\/\/)?(.+)$/i.exec(text)?.[1];
  if (socketPath) {
    if (secureContext) throw invalid("address", text, NOT_TLS);
    return { text, baseUrl: "http://localhost", grpcTarget: `unix:${socketPath}`, tls: false, socketPath };
  }
  const scheme = secureContext ? "https" : "http";
  const spelled = /^https?:\/\//i.test(text) ? text : /^[^/]+:\d+$/.test(text) ? `${scheme}://${text}` : "";
  const url = URL.canParse(spelled) ? new URL(spelled) : undefined;
  if (url?.username || url?.password) {
    throw new ConnectError("address holds a user name or password: leave them out", Code.InvalidArgument);
  }
  if (!url || url.href !== `${url.origin}/`) {
    throw invalid("address", text, "use HOST:PORT, http://HOST:PORT, https://HOST:PORT or unix:PATH");
  }
  const tls = url.protocol === "https:";
  if (secureContext && !tls) throw invalid("address", text, NOT_TLS);
  return {
    text,
    baseUrl: url.origin,
    grpcTarget: `dns:${url.hostname}:${url.port || (tls ? 443 : 80)}`,
    tls,
    secureContext,
  };
}

export function unreachable(address: Address, cause: ConnectError): ConnectError {
  const remedy = `check that it is running there${address.tls ? " with TLS, and the certificates of both sides" : ""}`;
  const message = `cannot reach Tocsin at ${address.text} (${cause.rawMessage}): ${remedy}`;
  return new ConnectError(message, Code.Unavailable, undefined, undefined, cause);
}
