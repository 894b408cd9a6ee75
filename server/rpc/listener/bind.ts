import { once } from "node:events";
import { existsSync } from "node:fs";
import { lstat, rm } from "node:fs/promises";
import { connect, createServer, type Server } from "node:net";
import { dirname } from "node:path";
import { invalid, quote, TocsinError } from "../../../core/errors.js";
import { formatListenAddress, type ListenAddress } from "./address.js";

/** The size of sun_path, less its NUL. Some Node versions would bind a longer path's beginning without a word. */
const MAX_SOCKET_PATH_BYTES = process.platform === "linux" ? 107 : 103;

/** Makes the server listen, or throws a `TocsinError` that says what to do. */
export async function bind(server: Server, address: ListenAddress): Promise<void> {
  try {
    if (address.kind === "unix") await clearSocketPath(address.path);
    server.listen(address.kind === "unix" ? { path: address.path } : { host: address.host, port: address.port });
    await once(server, "listening");
  } catch (cause) {
    if (cause instanceof TocsinError) throw cause;
    throw cannotListen(address, explain(cause as NodeJS.ErrnoException, address), cause);
  }
}

/** Throws as `bind` would, so that a server can give up before it has touched its store. */
export async function checkBindable(address: ListenAddress): Promise<void> {
  // That folder may be the store's, which is yet to be made.
  if (address.kind === "unix" && !existsSync(dirname(address.path))) return;
  const server = createServer((socket) => socket.destroy());
  await bind(server, address);
  await once(server.close(), "close");
}

/** Removes the socket file that a killed process left behind, and nothing else. */
async function clearSocketPath(path: string): Promise<void> {
  const bytes = Buffer.byteLength(path);
  if (bytes > MAX_SOCKET_PATH_BYTES) {
    throw invalid(
      `socket path ${quote(path)} is ${bytes} bytes long, over the limit of ${MAX_SOCKET_PATH_BYTES}: choose a shorter one`,
    );
  }
  const file = await lstat(path).catch(() => undefined);
  if (file === undefined) return;
  if (!file.isSocket()) {
    throw cannotListen(
      { kind: "unix", path },
      "something other than a socket is there; move it or choose another path",
    );
  }
  if (await isAbandoned(path)) await rm(path, { force: true });
}

async function isAbandoned(path: string): Promise<boolean> {
  const probe = connect({ path });
  try {
    await once(probe, "connect");
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ECONNREFUSED";
  } finally {
    probe.destroy();
  }
}

function explain(error: NodeJS.ErrnoException, { kind }: ListenAddress): string {
  if (error.syscall === "getaddrinfo") return "the host is unknown; check its spelling or use an IP address";
  switch (error.code) {
    case "EADDRINUSE":
      return `it is already in use; stop the process that holds it or choose another ${kind === "unix" ? "path" : "port"}`;
    case "EADDRNOTAVAIL":
    case "EAFNOSUPPORT":
      return "this machine has no such address; use one of its own, such as 127.0.0.1";
    // libuv reports a missing folder as EACCES.
    case "EACCES":
    case "EPERM":
    case "ENOENT":
    case "ENOTDIR":
    case "EROFS":
      return kind === "unix"
        ? "its folder is missing or not writable; create it, or choose another path"
        : "permission denied; choose a port from 1024 up";
    default:
      return `${error.message}; choose another address`;
  }
}

function cannotListen(address: ListenAddress, reason: string, cause?: unknown): TocsinError {
  const message = `cannot listen on ${JSON.stringify(formatListenAddress(address))}: ${reason}`;
  return new TocsinError("failed_precondition", message, { cause });
}
