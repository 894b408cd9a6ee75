import { Code, ConnectError, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { MutationCache, QueryClient } from "@tanstack/react-query";

const TOKEN_KEY = "tocsin.token";
/** Watch carries fires only, so new deadlines, edited jobs and subscribers are found by asking again. */
const POLL_MS = 5000;

export const hasToken = (): boolean => sessionStorage.getItem(TOKEN_KEY) !== null;

/** Loads the page again, so that nothing read with the old token outlives it. */
export function switchToken(token: string | undefined): void {
  if (token === undefined) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
  location.reload();
}

const authorize: Interceptor = (next) => (request) => {
  const token = sessionStorage.getItem(TOKEN_KEY);
  if (token !== null && !request.header.has("authorization")) request.header.set("authorization", `Bearer ${token}`);
  return next(request);
};

export const transport = createConnectTransport({ baseUrl: "/", useBinaryFormat: true, interceptors: [authorize] });

export const queryClient: QueryClient = new QueryClient({
  defaultOptions: {
    // A sidecar on loopback answers while the browser thinks itself offline.
    queries: { retry: false, refetchInterval: POLL_MS, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
  mutationCache: new MutationCache({ onSuccess: () => void queryClient.invalidateQueries() }),
});

export const hasCode = (error: unknown, code: Code): boolean => error instanceof ConnectError && error.code === code;

export function errorText(error: unknown): string {
  if (typeof error === "string") return error;
  const { cause, rawMessage, code } = ConnectError.from(error);
  // This is how fetch reports a network failure.
  if (cause instanceof TypeError) return "The sidecar cannot be reached.";
  return rawMessage || Code[code];
}
