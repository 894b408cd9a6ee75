import type { IncomingMessage } from "node:http";
import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { CONFIRM_METADATA } from "../../../core/confirmation.js";
import { mayCall, type Role } from "../auth/roles.js";
import type { ScreenRequests } from "./methods.js";

/** What a browser asks for. Comparing `method` narrows the type of `request()`. */
export type Call = {
  [Method in keyof ScreenRequests]: {
    /** The RPC's name, such as `"RunJob"`. */
    readonly method: Method;
    /** Whether it takes the role `"write"`. */
    readonly writes: boolean;
    /** What the app's dialog gave, on a call that is repeated after `{ confirm }`. The browser can send any text. */
    readonly confirmation: string | undefined;
    /** Under `toNodeListener`, Node's request, with whatever the app's middleware has put on it. */
    readonly nodeRequest: IncomingMessage | undefined;
    /** Reads and decodes the body, which is otherwise left unread until the call is allowed. */
    request(): Promise<ScreenRequests[Method]>;
  };
}[keyof ScreenRequests];

/** The caller's role, a demand for a fresh confirmation with the text for the dialog, or nothing for a stranger. */
export type Access = "write" | "read" | "public" | { readonly confirm: string } | undefined;

export type Authorize = (request: Request, call: Call) => Access | Promise<Access>;

const ROLES = new Map<unknown, Role>([
  ["write", "full"],
  ["read", "read"],
  ["public", "public"],
]);
/** The text travels in a header, at up to nine bytes a character, and nginx takes 4 KiB of headers by default. */
const MAX_CONFIRM_CHARACTERS = 300;
const RECHECK_MS = 15_000;
const RECHECKS_PER_STREAM = 20;

/** The role under which the call may go on, or its refusal. Throws if the answer is none that `authorize` may give. */
export function judge(answer: unknown, method: DescMethod, { confirmation }: Call): Role | ConnectError {
  const role = ROLES.get(answer);
  if (role !== undefined && mayCall(role, method)) return role;
  if (role === "read")
    return new ConnectError(`you may only read, so ${method.name} is refused`, Code.PermissionDenied);
  if (role === "public" || !answer) return new ConnectError(`sign in to call ${method.name}`, Code.Unauthenticated);

  const { confirm } = answer as { confirm?: unknown };
  if (typeof confirm !== "string" || confirm === "") {
    // The answer could be a user's record or a secret, so it stays out of the log.
    const remedy = 'answer "write", "read", "public", { confirm: "text" } or nothing';
    throw new TypeError(`authorize gave an unknown ${typeof answer} for ${method.name}: ${remedy}`);
  }
  const text = confirm.length > MAX_CONFIRM_CHARACTERS ? `${confirm.slice(0, MAX_CONFIRM_CHARACTERS)}…` : confirm;
  const metadata = { [CONFIRM_METADATA]: encodeURIComponent(text.toWellFormed()) };
  const message = confirmation ? "the confirmation was not accepted" : `${method.name} needs a confirmation`;
  return new ConnectError(message, Code.PermissionDenied, metadata);
}

/**
 * Ends a stream whose caller has lost the role. Asking again with the first request notices a session that the server
 * has ended, but not a cookie that the browser has dropped, nor what middleware would say by now. So a stream also has
 * a lifetime, after which the screens open another with a fresh request.
 */
export function keepAuthorized(role: Role, ask: () => Promise<Role | ConnectError>, stream: AbortController): void {
  if (stream.signal.aborted) return;
  const reopen = () => stream.abort(new ConnectError("open the stream again, to renew its access", Code.Unavailable));
  let rechecks = 0;
  let isAsking = false;
  const timer = setInterval(async () => {
    if (isAsking || ++rechecks >= RECHECKS_PER_STREAM) return reopen();
    isAsking = true;
    const verdict = await ask();
    isAsking = false;
    if (verdict instanceof ConnectError) stream.abort(verdict);
    else if (verdict !== role) reopen();
  }, RECHECK_MS).unref();
  stream.signal.addEventListener("abort", () => clearInterval(timer));
}
