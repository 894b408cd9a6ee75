import { Code, ConnectError } from "@connectrpc/connect";
import { quote } from "../../../core/errors.js";
import { isLoopbackHost } from "./address.js";
import type { NodeRequest } from "./exchange.js";

/** Judges a request by its headers, before its body is read. An error refuses it. */
export type Guard = (request: NodeRequest) => ConnectError | undefined;

const AUTHORITY = /^(?:\[([^\]]+)\]|([^:]+))(?::\d*)?$/;

/** Stops DNS rebinding: a page whose own name points at 127.0.0.1 still sends that name as Host. */
export function hostGuard(listenHost: string): Guard {
  const ownName = listenHost.toLowerCase();
  let lastAllowed: string | undefined;

  function isAllowed(authority: string): boolean {
    if (authority === lastAllowed) return true;
    const [, ipv6, name] = AUTHORITY.exec(authority.toLowerCase()) ?? [];
    const host = ipv6 ?? name ?? "";
    if (host !== ownName && !isLoopbackHost(host)) return false;
    lastAllowed = authority;
    return true;
  }

  return (request) => {
    const authority = authorityOf(request);
    const foreign = [authority, request.headers.host ?? authority].find((value) => !isAllowed(value));
    if (foreign === undefined) return undefined;
    const message = `Host ${quote(foreign)} is not a loopback name: call this listener as localhost, 127.0.0.1 or [::1]`;
    return new ConnectError(message, Code.PermissionDenied);
  };
}

/** Only browsers send an Origin, and only a page from this very host and port may call. */
export const originGuard: Guard = (request) => {
  const { origin } = request.headers;
  if (origin === undefined) return undefined;
  if (/^https?:\/\/(.+)$/.exec(origin.toLowerCase())?.[1] === authorityOf(request).toLowerCase()) return undefined;
  const message = `Origin ${quote(origin)} is another site: a web page must call this API through its own server`;
  return new ConnectError(message, Code.PermissionDenied);
};

function authorityOf({ headers }: NodeRequest): string {
  return String(headers[":authority"] ?? headers.host ?? "");
}
