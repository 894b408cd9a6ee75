import { setMaxListeners } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import { createConnectRouter } from "@connectrpc/connect";
import type { Logger } from "../../../core/logger.js";
import type { Tokens } from "../auth/tokens.js";
import { connectOptions } from "../connect-options.js";
import { routeHealth } from "../health.js";
import { routeReflection } from "../reflection.js";
import { Admission } from "../requests/admission.js";
import { withRequestChecks } from "../requests/checked-handler.js";
import type { Routes } from "../routes.js";
import type { CallListener } from "../services/request-stream.js";
import { formatListenAddress, isLoopbackHost, type ListenAddress } from "./address.js";
import { bind } from "./bind.js";
import { Connections } from "./connections.js";
import type { ConsoleFiles } from "./console-files.js";
import { createDispatcher } from "./dispatch.js";
import { type Guard, hostGuard, originGuard } from "./site-guard.js";
import type { TlsTerminator } from "./tls.js";

export { isLoopback, type ListenAddress, parseListenAddress } from "./address.js";

export interface Security {
  /** Default: every caller may do everything. */
  tokens?: Tokens;
  /** Default: plain text. */
  tls?: TlsTerminator;
}

export interface ListenOptions {
  security?: Security;
  address: ListenAddress;
  routes: Routes;
  /** Default: no web console. */
  consoleFiles?: ConsoleFiles;
  /** What the health service reports. */
  isReady: () => boolean;
  logger: Logger;
  onCall?: CallListener;
}

export interface Listener {
  /** With the real port, also when 0 was asked for. */
  readonly address: ListenAddress;
  /** `http(s)://HOST:PORT` or `unix:PATH`. */
  readonly url: string;
  /** Stops accepting, gives calls under way a second to finish, then ends every connection. */
  close(): Promise<void>;
}

const CLOSE_GRACE_MS = 1000;
const TCP_KEEPALIVE_MS = 30_000;

/** Serves the routes, health and reflection on one port: gRPC, gRPC-Web and Connect, over HTTP/2 and HTTP/1.1. */
export async function listen(options: ListenOptions): Promise<Listener> {
  const { address: wanted, routes, consoleFiles, isReady, logger, onCall, security = {} } = options;
  const { tokens, tls } = security;
  const closing = new AbortController();
  // Each open ArmStream and AckStream listens.
  setMaxListeners(0, closing.signal);
  const router = createConnectRouter(connectOptions);
  const { admission = new Admission() } = routes;
  routes(router, { decodesInThread: true });
  routeHealth(router, isReady, closing.signal);
  routeReflection(router);

  const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: TCP_KEEPALIVE_MS });
  await bind(server, wanted);
  const guards = guardsFor(wanted, server, security);
  const connections = new Connections(
    createDispatcher({
      handlers: router.handlers.map((handler) => withRequestChecks(handler, { admission })),
      admission,
      quick: routes.quick,
      closing: closing.signal,
      guards,
      tokens,
      isMutualTls: tls?.isMutual,
      consoleFiles,
      logger,
      onCall,
    }),
  );
  tokens?.follow(logger, closing.signal);
  tls?.start((socket) => connections.acceptSecure(socket), logger, closing.signal);
  server.on("connection", (socket) => {
    if (!tls) return connections.accept(socket);
    connections.track(socket);
    tls.accept(socket);
  });
  server.on("error", (error) => logger.error({ err: error }, "a connection could not be accepted"));

  const address = wanted.kind === "unix" ? wanted : { ...wanted, port: (server.address() as AddressInfo).port };
  let closed: Promise<void> | undefined;
  return {
    address,
    url: `${address.kind === "unix" ? "" : tls ? "https://" : "http://"}${formatListenAddress(address)}`,
    close() {
      closing.abort();
      closed ??= closeGently(server, connections);
      return closed;
    },
  };
}

function guardsFor(address: ListenAddress, server: Server, { tokens, tls }: Security): Guard[] {
  // Over a unix socket, gRPC clients send whatever they like as the authority.
  if (address.kind === "unix") return [originGuard];
  // The bound address decides, since any name may resolve to loopback.
  const isLocal = isLoopbackHost((server.address() as AddressInfo).address);
  // A page on a rebound name has no credentials, so with those a proxy may pass on any Host.
  if (isLocal && !tokens && !tls?.isMutual) return [hostGuard(address.host), originGuard];
  // A browser adds a client certificate by itself, but never a token.
  return isLocal || !tokens || tls?.isMutual ? [originGuard] : [];
}

async function closeGently(server: Server, connections: Connections): Promise<void> {
  const allEnded = new Promise((resolve) => server.close(resolve));
  connections.drain();
  const grace = setTimeout(() => connections.destroy(), CLOSE_GRACE_MS);
  await allEnded;
  clearTimeout(grace);
}
