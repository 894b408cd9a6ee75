import { Code, ConnectError } from "@connectrpc/connect";

const DECLINED = Symbol("declined");

export const hasCode = (error: unknown, code: Code): boolean => error instanceof ConnectError && error.code === code;

/** The server does not know the viewer. */
export const isRefused = (error: unknown): boolean => hasCode(error, Code.Unauthenticated);

export const declinedError = (): ConnectError =>
  new ConnectError("The action was not confirmed.", Code.PermissionDenied, undefined, undefined, DECLINED);

/** The user declined to confirm the action, so it was not done. */
export const isDeclined = (error: unknown): boolean => error instanceof Error && error.cause === DECLINED;

/** Fetch reports a network failure as a TypeError. */
export const isUnreachable = (error: unknown): boolean => ConnectError.from(error).cause instanceof TypeError;

/** Empty for a declined action, of which the user needs no telling. */
export function errorText(error: unknown): string {
  if (typeof error === "string") return error;
  if (isDeclined(error)) return "";
  if (isUnreachable(error)) return "The sidecar cannot be reached.";
  const { rawMessage, code } = ConnectError.from(error);
  return rawMessage || Code[code];
}

const UNANSWERED = [Code.Canceled, Code.Unknown, Code.DeadlineExceeded, Code.Internal, Code.Unavailable];

/** The call broke off, in the network, a proxy or the store. Unlike a refusal, this leaves open whether it was done. */
export const isUnanswered = (error: unknown): boolean => UNANSWERED.some((code) => hasCode(error, code));

/** Why a write did not succeed. `action` names it, such as `Pausing report`. */
export function writeErrorText(error: unknown, action: string): string {
  if (isDeclined(error)) return "";
  if (!isUnanswered(error)) return `${action} failed: ${errorText(error)}`;
  const reason = errorText(error).replace(/\.$/, "");
  return `${action} may or may not have worked. ${reason}. Repeating it is safe: nothing is done twice.`;
}
