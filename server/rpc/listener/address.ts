import { BlockList, isIP } from "node:net";
import { joinHostPort, MAX_PORT, splitAddress } from "../../../core/address.js";
import { invalid, quote } from "../../../core/errors.js";

export type ListenAddress = { kind: "tcp"; host: string; port: number } | { kind: "unix"; path: string };

const FORMS = "write HOST:PORT, such as 127.0.0.1:7446 or [::1]:7446, or unix:PATH";

const loopbackIps = new BlockList();
loopbackIps.addSubnet("127.0.0.0", 8);
loopbackIps.addAddress("::1", "ipv6");

/** Reads `HOST:PORT`, `[IPV6]:PORT` or `unix:PATH`. Port 0 asks for any free port. */
export function parseListenAddress(text: string): ListenAddress {
  const refusal = (problem: string) => invalid(`listen address ${quote(text)} ${problem}`);
  const parts = splitAddress(text);
  if (parts?.kind === "unix") {
    if (parts.path === "") throw refusal("has no path: write one such as unix:/run/tocsin.sock");
    return parts;
  }
  if (!parts || parts.scheme) throw refusal(`cannot be read: ${FORMS}`);
  const { host, port } = parts;
  if (port > MAX_PORT) throw refusal(`has an impossible port: use 1 to ${MAX_PORT}, or 0 for any free one`);
  return { kind: "tcp", host, port };
}

/** The inverse of `parseListenAddress`. */
export function formatListenAddress(address: ListenAddress): string {
  return address.kind === "unix" ? `unix:${address.path}` : joinHostPort(address.host, address.port);
}

/** Whether only this machine can connect, which is true of every unix socket. */
export function isLoopback(address: ListenAddress): boolean {
  return address.kind === "unix" || isLoopbackHost(address.host);
}

export function isLoopbackHost(host: string): boolean {
  const family = isIP(host);
  if (family === 0) return /^localhost\.?$/i.test(host);
  return loopbackIps.check(host, family === 6 ? "ipv6" : "ipv4");
}
