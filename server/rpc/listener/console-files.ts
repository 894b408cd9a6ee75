import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { extname, join } from "node:path";
import type { HttpResponse } from "../requests/checked-handler.js";
import { bodyOf } from "../wire.js";
import type { NodeRequest } from "./exchange.js";

const PAGE = "/index.html";
const ASSETS = "/assets/";
/** The console's own routes. What follows the first segment may be any id. */
const SCREENS = /^\/(?:$|(?:deadlines|jobs|fires|topics)(?:\/|$))/;

const CONTENT_TYPES: Readonly<Record<string, string>> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".txt": "text/plain; charset=utf-8",
  ".svg": "image/svg+xml",
  ".png": "image/png",
  ".ico": "image/x-icon",
  ".woff2": "font/woff2",
};

const SAFETY_HEADERS = {
  "content-security-policy": [
    "default-src 'none'",
    ...["script", "style", "img", "connect", "font"].map((kind) => `${kind}-src 'self'`),
    "frame-ancestors 'none'",
    "base-uri 'none'",
    "form-action 'none'",
  ].join("; "),
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
};

/** The built web console. It is read once, so a request's path never reaches the file system. */
export class ConsoleFiles {
  readonly #files = new Map<string, Buffer>();

  /** Nothing if the console was not built. */
  static load(folder = builtFolder()): ConsoleFiles | undefined {
    return existsSync(join(folder, PAGE)) ? new ConsoleFiles(folder) : undefined;
  }

  private constructor(folder: string) {
    for (const prefix of ["/", ASSETS]) {
      for (const entry of readdirSync(join(folder, prefix), { withFileTypes: true })) {
        const path = prefix + entry.name;
        if (entry.isFile() && extname(path) in CONTENT_TYPES) this.#files.set(path, readFileSync(join(folder, path)));
      }
    }
  }

  /** Nothing if the request is not for the console. */
  answer({ method, headers }: NodeRequest, path: string): HttpResponse | undefined {
    if (method !== "GET" && method !== "HEAD") return undefined;
    if (this.#files.has(path)) return this.#respond(200, path, method);
    if (SCREENS.test(path)) return this.#respond(200, PAGE, method);
    // A person with a mistyped address gets the console's own page for that; a probe never gets a success.
    return headers.accept?.includes("text/html") ? this.#respond(404, PAGE, method) : undefined;
  }

  #respond(status: number, path: string, method: string): HttpResponse {
    const bytes = this.#files.get(path) as Buffer;
    const header = new Headers({
      ...SAFETY_HEADERS,
      "content-type": CONTENT_TYPES[extname(path)] as string,
      "content-length": String(bytes.length),
      // An asset's name holds the hash of its content.
      "cache-control": path.startsWith(ASSETS) ? "public, max-age=31536000, immutable" : "no-cache",
    });
    return { status, header, body: method === "HEAD" ? undefined : bodyOf(bytes) };
  }
}

function builtFolder(): string {
  return join(createRequire(import.meta.url).resolve("tocsin/package.json"), "../dist/console");
}
