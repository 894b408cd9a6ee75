import { Code, ConnectError, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { MutationCache, QueryClient } from "@tanstack/react-query";

const TOKEN_KEY = "tocsin.token";
/** Watch carries fires only, so new deadlines, edited jobs and subscribers are found by asking again. */
const POLL_MS = 5000;
const READ_TIMEOUT_MS = 30_000;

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

/** A read that hangs would never be made again, and would hold up every live refresh. */
const limitReads: Interceptor = (next) => (request) => {
  if (!/^(Get|List)/.test(request.method.name)) return next(request);
  const timeout = new AbortController();
  const giveUp = () => timeout.abort(new ConnectError("The sidecar does not answer.", Code.DeadlineExceeded));
  const timer = setTimeout(giveUp, READ_TIMEOUT_MS);
  return next({ ...request, signal: AbortSignal.any([request.signal, timeout.signal]) }).finally(() =>
    clearTimeout(timer),
  );
};

export const transport = createConnectTransport({
  baseUrl: "/",
  useBinaryFormat: true,
  interceptors: [authorize, limitReads],
});

export const queryClient: QueryClient = new QueryClient({
  defaultOptions: {
    // A sidecar on loopback answers while the browser thinks itself offline.
    queries: { retry: false, refetchInterval: POLL_MS, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
  // A write that ends in an error may have been carried out all the same.
  mutationCache: new MutationCache({ onSettled: () => void queryClient.invalidateQueries() }),
});

export const hasCode = (error: unknown, code: Code): boolean => error instanceof ConnectError && error.code === code;

/** Fetch reports a network failure as a TypeError. */
export const isUnreachable = (error: unknown): boolean => ConnectError.from(error).cause instanceof TypeError;

export function errorText(error: unknown): string {
  if (typeof error === "string") return error;
  if (isUnreachable(error)) return "The sidecar cannot be reached.";
  const { rawMessage, code } = ConnectError.from(error);
  return rawMessage || Code[code];
}

const UNANSWERED = [Code.Canceled, Code.Unknown, Code.DeadlineExceeded, Code.Internal, Code.Unavailable];

/** The call broke off, in the network, a proxy or the store. Unlike a refusal, this leaves open whether it was done. */
export const isUnanswered = (error: unknown): boolean => UNANSWERED.some((code) => hasCode(error, code));

/** Why a write did not succeed. `action` names it, such as `Pausing report`. */
export function writeErrorText(error: unknown, action: string): string {
  if (!isUnanswered(error)) return `${action} failed: ${errorText(error)}`;
  const reason = errorText(error).replace(/\.$/, "");
  return `${action} may or may not have worked. ${reason}. Repeating it is safe: nothing is done twice.`;
}
