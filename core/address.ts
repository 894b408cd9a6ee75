// The grammar of addresses, for clients, the command and `--listen`:
//
//   unix:PATH    also unix://PATH, as gRPC spells an absolute one
//   HOST:PORT    where HOST is a name, an IPv4 address, or an IPv6 address in brackets
//   http://HOST[:PORT] and https://HOST[:PORT]    the port defaults to 80 and 443
//
// The case of a scheme, a closing slash and space around the whole do not matter. The Python and Go clients have this
// grammar too, and test/vectors/addresses.json holds the cases that all three must pass.

export const DEFAULT_ADDRESS = "127.0.0.1:7446";
export const MAX_PORT = 65_535;

const UNIX = /^unix:(?:\/\/)?(.*)$/is;
const TCP = /^(?:(https?):\/\/)?(?:\[([\da-f:.]+)(%[\w.-]+)?\]|([\p{L}\p{M}\p{N}_.-]+))(?::(\d+))?\/?$/iu;
const DEFAULT_PORTS = { http: 80, https: 443 };

export type AddressParts =
  | { kind: "unix"; path: string }
  /** An IPv6 host is without its brackets. */
  | { kind: "tcp"; scheme: "http" | "https" | undefined; host: string; port: number };

/**
 * Nothing if the text has none of the forms. The path may be empty and the port out of range, so that the caller can say
 * what it takes: only a listener has a use for port 0, and only a client for a scheme.
 */
export function splitAddress(text: string): AddressParts | undefined {
  const path = UNIX.exec(text.trim())?.[1];
  if (path !== undefined) return { kind: "unix", path };
  const [, schemeText, ipv6, zone = "", name, digits] = TCP.exec(text.trim()) ?? [];
  if (ipv6 !== undefined && !URL.canParse(`http://[${ipv6}]`)) return undefined;
  const scheme = schemeText?.toLowerCase() as "http" | "https" | undefined;
  const host = ipv6 === undefined ? name : ipv6 + zone;
  const port = digits === undefined ? scheme && DEFAULT_PORTS[scheme] : Number(digits);
  return host === undefined || port === undefined ? undefined : { kind: "tcp", scheme, host, port };
}

/** `HOST:PORT`, with an IPv6 host in brackets. */
export function joinHostPort(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}
