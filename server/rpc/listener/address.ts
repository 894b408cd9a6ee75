import { BlockList, isIP, isIPv6 } from "node:net";
import { invalid, quote } from "../../../core/errors.js";

export type ListenAddress = { kind: "tcp"; host: string; port: number } | { kind: "unix"; path: string };

const MAX_PORT = 65_535;
const HOST_AND_PORT = /^(?:\[([^\]]+)\]|([\w.-]+)):(\d+)$/;
const FORMS = "write HOST:PORT, such as 127.0.0.1:7446 or [::1]:7446, or unix:PATH";

const loopbackIps = new BlockList();
loopbackIps.addSubnet("127.0.0.0", 8);
loopbackIps.addAddress("::1", "ipv6");

/** Reads `HOST:PORT`, `[IPV6]:PORT` or `unix:PATH`. Port 0 asks for any free port. */
export function parseListenAddress(text: string): ListenAddress {
  const refusal = (problem: string) => invalid(`listen address ${quote(text)} ${problem}`);
  // gRPC clients spell an absolute path unix:///PATH.
  const path = /^unix:(?:\/\/(?=\/))?(.*)$/is.exec(text.trim())?.[1];
  if (path === "") throw refusal("has no path: write one such as unix:/run/tocsin.sock");
  if (path !== undefined) return { kind: "unix", path };

  const [, ipv6, name, digits] = HOST_AND_PORT.exec(text.trim()) ?? [];
  const host = ipv6 ?? name;
  if (host === undefined || (ipv6 !== undefined && !isIPv6(ipv6))) throw refusal(`cannot be read: ${FORMS}`);
  const port = Number(digits);
  if (port > MAX_PORT) throw refusal(`has an impossible port: use 1 to ${MAX_PORT}, or 0 for any free one`);
  return { kind: "tcp", host, port };
}

/** The inverse of `parseListenAddress`. */
export function formatListenAddress(address: ListenAddress): string {
  if (address.kind === "unix") return `unix:${address.path}`;
  return `${isIPv6(address.host) ? `[${address.host}]` : address.host}:${address.port}`;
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
