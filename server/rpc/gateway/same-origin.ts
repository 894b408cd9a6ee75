import { Code, ConnectError } from "@connectrpc/connect";
import { quote } from "../../../core/errors.js";

/**
 * Refuses a request that a page of another origin made, since the browser would have added the user's cookies to it.
 * A sibling under the same site counts as another origin.
 *
 * Sec-Fetch-Site is the browser's own verdict, and holds whatever a proxy does to Host. Browsers send it only to HTTPS
 * and loopback addresses; elsewhere Origin must name this host, or be `publicOrigin`. X-Forwarded-Host is not believed,
 * because a page can set it where the app allows CORS. A request with neither header is not a browser's.
 */
export function foreignPageRefusal({ headers, url }: Request, publicOrigin?: string): ConnectError | undefined {
  const site = headers.get("sec-fetch-site");
  if (site === "same-origin") return undefined;
  if (site !== null) return refusal("a page of another origin cannot call this: serve the screens from the same one");

  const origin = headers.get("origin")?.toLowerCase();
  if (origin === undefined || origin === publicOrigin) return undefined;
  const host = (headers.get("host") ?? new URL(url).host).toLowerCase();
  if (publicOrigin === undefined && [`http://${host}`, `https://${host}`].includes(origin)) return undefined;
  const remedy = "if it is, have the proxy keep the Host header, or give it to createHandler as origin";
  return refusal(`Origin ${quote(origin)} is not known as this app's own: ${remedy}`);
}

function refusal(message: string): ConnectError {
  return new ConnectError(message, Code.PermissionDenied);
}
