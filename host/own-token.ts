// The token that a sidecar makes for itself, and how a command of the same user finds it.
//
// The file is named after the address that the sidecar is bound to, so a command sends the token to that address alone.
// Each start makes a new token, so the one that a crash leaves behind opens nothing. `tocsin health` loads this module,
// so it must not lead to the engine, a store or the listener.

import { createHash, randomBytes, randomUUID } from "node:crypto";
import { lookup } from "node:dns/promises";
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { joinHostPort, splitAddress } from "../core/address.js";
import { invalid } from "../core/errors.js";
import type { ListenAddress } from "../server/rpc/listener/address.js";

/** For each host that a client may name, the bound addresses that answer there. */
const BOUND_HOSTS: ReadonlyMap<string, readonly string[]> = new Map([
  ["127.0.0.1", ["127.0.0.1", "0.0.0.0", "::"]],
  ["::1", ["::1", "::"]],
]);

export class OwnToken {
  readonly token = randomBytes(32).toString("base64url");
  readonly #text = `# process ${process.pid}\n${this.token}\n`;
  #path = "";

  /** Writes the file under a passing name, since the port may not be known yet. */
  constructor() {
    try {
      mkdirSync(folder(), { recursive: true, mode: 0o700 });
      this.#path = join(folder(), `.${randomUUID()}`);
      writeFileSync(this.#path, this.#text, { mode: 0o600, flag: "wx" });
    } catch (error) {
      const remedy = "set XDG_STATE_HOME to a writable folder, or add --token-file or --allow-unauthenticated";
      throw invalid(
        `a sidecar with targets needs a token, and cannot save one (${(error as Error).message}); ${remedy}`,
      );
    }
  }

  get path(): string {
    return this.#path;
  }

  /** Gives the file the name under which commands look for it. */
  async publish(address: ListenAddress): Promise<void> {
    const path = pathFor(address.kind === "tcp" ? { ...address, host: (await lookup(address.host)).address } : address);
    renameSync(this.#path, path);
    this.#path = path;
  }

  /** Call it while the address is still bound, or the file may be a successor's. */
  remove(): void {
    rmSync(this.#path, { force: true });
  }
}

export interface FoundToken {
  readonly token: string;
  /** Where to send it. `localhost` is two addresses, of which the other may be a stranger's, so this names one. */
  readonly address: string;
}

/** Nothing unless a sidecar of this user runs at the address with a token of its own. */
export function findOwnToken(address: string): FoundToken | undefined {
  const parts = splitAddress(address);
  if (parts?.kind !== "tcp") {
    const token = parts && tokenFor(parts);
    return token ? { token, address } : undefined;
  }
  const { scheme, port } = parts;
  for (const host of parts.host.toLowerCase() === "localhost" ? BOUND_HOSTS.keys() : [parts.host]) {
    const token = (BOUND_HOSTS.get(host) ?? [host])
      .map((bound) => tokenFor({ kind: "tcp", host: bound, port }))
      .find(Boolean);
    // Under TLS the certificate tells servers apart, and needs the name.
    if (token)
      return { token, address: scheme === "https" || host === parts.host ? address : joinHostPort(host, port) };
  }
  return undefined;
}

/** Browsers send no fragment to a server, and the console takes this one out of the address at once. */
export function signInLink(consoleUrl: string, token: string): string {
  return `${consoleUrl}#token=${encodeURIComponent(token)}`;
}

function tokenFor(address: ListenAddress): string | undefined {
  try {
    const [, pid, token] = /^# process (\d+)\n(.+)/.exec(readFileSync(pathFor(address), "utf8")) ?? [];
    // This throws if the sidecar has crashed, and then another server may have its address.
    process.kill(Number(pid), 0);
    return token;
  } catch {
    return undefined;
  }
}

function pathFor(address: ListenAddress): string {
  if (address.kind === "tcp") return join(folder(), `${address.host.replaceAll(":", "_")}-${address.port}.token`);
  return join(folder(), `unix-${createHash("sha256").update(resolve(address.path)).digest("hex").slice(0, 32)}.token`);
}

function folder(): string {
  return resolve(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "tocsin");
}
