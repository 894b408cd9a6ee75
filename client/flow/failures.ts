import { PermanentError, RetryLater } from "../handler.js";

const PAUSED = "flow.lifecycle.run_paused";
const PERMANENT_CODES = new Set(["flow.run_location.not_found", "flow.lifecycle.run_canceled"]);
const NO_GATE = "no gate for current step";
/** On the command's stderr, Node's own warnings may come first. */
const LEADING_CODE = /^(?:\w+: )?(flow(?:\.\w+)+)/m;

const MIN_PAUSED_RETRY_MS = 5000;
const MAX_PAUSED_RETRY_MS = 300_000;

export function handBack(delayMs: number, why: string): RetryLater {
  return Object.assign(new RetryLater(delayMs), { message: why });
}

/** What a handler throws for an error of Flow's. `lateMs` is how long ago the newest deadline passed. */
export function failureFor(error: unknown, lateMs: number): Error {
  if (error instanceof PermanentError || error instanceof RetryLater) return error;
  const { code: ownCode, message: text = String(error) } = Object(error) as { code?: unknown; message?: string };
  const code = typeof ownCode === "string" ? ownCode : LEADING_CODE.exec(text)?.[1];
  if (code === PAUSED) {
    // A short pause is noticed soon, and one of days costs few calls.
    const delayMs = Math.min(Math.max(Math.ceil(lateMs / 10), MIN_PAUSED_RETRY_MS), MAX_PAUSED_RETRY_MS);
    return handBack(delayMs, "the run is paused");
  }
  const message = code === undefined || String(text).includes(code) ? text : `${code}: ${text}`;
  const isPermanent = code === undefined ? String(text).includes(NO_GATE) : PERMANENT_CODES.has(code);
  return new (isPermanent ? PermanentError : Error)(message, { cause: error });
}
