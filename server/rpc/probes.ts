import { createServer, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import type { Logger } from "../../core/logger.js";
import { formatListenAddress, type ListenAddress } from "./listener/address.js";
import { bind } from "./listener/bind.js";

export type Readiness = "starting" | "ready" | "the store cannot write" | "stopping";

export interface ProbeOptions {
  address: ListenAddress;
  readiness: () => Readiness;
  metrics: { readonly contentType: string; scrape(): Promise<string> };
  logger: Logger;
}

export interface ProbeListener {
  /** `http://HOST:PORT`, with the real port, or `unix:PATH`. */
  readonly url: string;
  close(): Promise<void>;
}

type Answer = readonly [status: number, body: string, headers?: OutgoingHttpHeaders];

/** Anyone may connect, and must not be able to take the file descriptors that the store needs. */
const MAX_CONNECTIONS = 256;
const IDLE_LIMIT_MS = 10_000;

/** Serves /healthz, /readyz and /metrics over plain HTTP, to anyone. */
export async function listenForProbes({ address, readiness, metrics, logger }: ProbeOptions): Promise<ProbeListener> {
  const routes = new Map<string, () => Answer | Promise<Answer>>([
    ["/healthz", () => [200, "alive\n"]],
    ["/readyz", () => [readiness() === "ready" ? 200 : 503, `${readiness()}\n`]],
    ["/metrics", async () => [200, await metrics.scrape(), { "content-type": metrics.contentType }]],
  ]);

  async function answer({ url = "", method }: IncomingMessage): Promise<Answer> {
    const route = routes.get(url.split("?", 1)[0] ?? "");
    if (!route) return [404, `not found: this listener serves only ${[...routes.keys()].join(", ")}\n`];
    if (method !== "GET" && method !== "HEAD") return [405, "use GET\n", { allow: "GET, HEAD" }];
    try {
      return await route();
    } catch (error) {
      logger.error({ err: error }, "a probe could not be answered");
      return [500, "internal error; the server's log has the cause\n"];
    }
  }

  const server = createServer(async (request, response) => {
    const [status, body, headers] = await answer(request);
    response.writeHead(status, {
      "content-type": "text/plain; charset=utf-8",
      "cache-control": "no-store",
      ...headers,
    });
    response.end(body);
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.timeout = IDLE_LIMIT_MS;
  await bind(server, address);
  server.on("error", (error) => logger.error({ err: error }, "a probe's connection could not be accepted"));

  const bound = address.kind === "unix" ? address : { ...address, port: (server.address() as AddressInfo).port };
  return {
    url: `${bound.kind === "unix" ? "" : "http://"}${formatListenAddress(bound)}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
