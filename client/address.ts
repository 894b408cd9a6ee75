import { Code, ConnectError } from "@connectrpc/connect";
import { invalid } from "./arguments.js";

const DEFAULT_ADDRESS = "127.0.0.1:7446";

/** Where a sidecar listens. */
export interface Address {
  /** As the user gave it, for messages. */
  text: string;
  /** The origin of requests. */
  baseUrl: string;
  /** The same place in gRPC's name syntax. */
  grpcTarget: string;
  tls: boolean;
  socketPath?: string;
}

export function parseAddress(given?: string): Address {
  const text = (given ?? (process.env.TOCSIN_ADDRESS || DEFAULT_ADDRESS)).trim();
  const socketPath = /^unix:(?:\/\/)?(.+)$/i.exec(text)?.[1];
  if (socketPath) {
    return { text, baseUrl: "http://localhost", grpcTarget: `unix:${socketPath}`, tls: false, socketPath };
  }
  const spelled = /^https?:\/\//i.test(text) ? text : /^[^/]+:\d+$/.test(text) ? `http://${text}` : "";
  const url = URL.canParse(spelled) ? new URL(spelled) : undefined;
  if (url?.username || url?.password) {
    throw new ConnectError("address holds a user name or password: leave them out", Code.InvalidArgument);
  }
  if (!url || url.href !== `${url.origin}/`) {
    throw invalid("address", text, "use HOST:PORT, http://HOST:PORT, https://HOST:PORT or unix:PATH");
  }
  const tls = url.protocol === "https:";
  return { text, baseUrl: url.origin, grpcTarget: `dns:${url.hostname}:${url.port || (tls ? 443 : 80)}`, tls };
}

export function unreachable(address: Address, cause: ConnectError): ConnectError {
  const message = `cannot reach Tocsin at ${address.text} (${cause.rawMessage}): check that it is running there`;
  return new ConnectError(message, Code.Unavailable, undefined, undefined, cause);
}
