import { checkKeys, invalid } from "../client/arguments.js";
import type { TocsinClient } from "../client/client.js";
import { callHook } from "../core/call-hook.js";
import type { Authorize } from "../server/rpc/gateway/access.js";
import { createGateway } from "../server/rpc/gateway/index.js";

export interface HandlerOptions {
  /** The path under which requests arrive, such as `/api/tocsin`. Default: `/`. */
  basePath?: string;
  /** Says who is calling. It is asked about every call, and again every 15 s while a stream is open. */
  authorize: Authorize;
  /** The app's origin as browsers see it. Needed only on plain HTTP, behind a proxy that rewrites Host. */
  origin?: string;
  /** Hears what browsers are not told: why Tocsin failed, or what `authorize` threw. Default: `console.error`. */
  onError?(error: unknown): unknown;
}

/** Screens poll, so an outage would otherwise be printed many times a second. */
const REPEAT_AFTER_MS = 60_000;

/** Serves the screens' calls from an app's own server. `source` is an embedded scheduler, or a sidecar's client. */
export function createHandler(
  source: Pick<TocsinClient, "transport">,
  options: HandlerOptions,
): (request: Request) => Promise<Response> {
  const transport = source?.transport;
  if (typeof transport?.unary !== "function") {
    throw invalid("source", typeof source, "pass what `await createScheduler()` or `createClient()` gives");
  }
  checkKeys(options, "options", ["basePath", "authorize", "origin", "onError"]);
  const { basePath = "/", authorize, origin, onError = printer() } = options;
  if (typeof authorize !== "function") throw invalid("authorize", authorize, "pass a function that says who may call");
  if (typeof onError !== "function") throw invalid("onError", onError, "pass a function");
  if (typeof basePath !== "string" || !/^\/[^?#*]*$|^$/.test(basePath)) {
    throw invalid("basePath", basePath, 'pass a path such as "/api/tocsin"');
  }
  if (origin !== undefined && !(/^https?:\/\/[^/]+\/?$/i.test(origin) && URL.canParse(origin))) {
    throw invalid("origin", origin, 'pass a scheme and a host, such as "http://intranet:8080"');
  }
  return createGateway({
    transport,
    basePath: new URL(`http://localhost${basePath}`).pathname.replace(/\/+$/, ""),
    origin: origin && new URL(origin).origin,
    authorize,
    onError: (error) => callHook(onError, error, print),
  });
}

function print(error: unknown): void {
  console.error("tocsin:", error);
}

function printer(): (error: unknown) => void {
  let last = { text: "", atMs: 0 };
  return (error) => {
    const next = { text: String(error), atMs: performance.now() };
    if (next.text === last.text && next.atMs - last.atMs < REPEAT_AFTER_MS) return;
    last = next;
    print(error);
  };
}
