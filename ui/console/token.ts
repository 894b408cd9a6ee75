import type { Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";

const TOKEN_KEY = "tocsin.token";

export const hasToken = (): boolean => sessionStorage.getItem(TOKEN_KEY) !== null;

/** Loads the page again, so that nothing read with the old token outlives it. */
export function switchToken(token: string | undefined): void {
  if (token === undefined) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
  location.reload();
}

/** Signs in from the link that `tocsin console` prints, and takes the token out of the address bar and the history. */
export function adoptLinkedToken(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  history.replaceState(history.state, "", location.pathname + location.search);
  // A header cannot carry anything else.
  if (/^[!-~]+$/.test(token)) sessionStorage.setItem(TOKEN_KEY, token);
  return true;
}

const authorize: Interceptor = (next) => (request) => {
  const token = sessionStorage.getItem(TOKEN_KEY);
  if (token !== null && !request.header.has("authorization")) request.header.set("authorization", `Bearer ${token}`);
  return next(request);
};

export const transport = createConnectTransport({ baseUrl: "/", useBinaryFormat: true, interceptors: [authorize] });
