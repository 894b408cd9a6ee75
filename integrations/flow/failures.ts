import { PermanentError, RetryLater } from "../../client/worker/handler.js";

/** Flow's refusals that another attempt soon will not overcome. */
export type Refusal = "paused" | "canceled" | "not-found" | "no-gate";

const REFUSALS = new Map<string, Refusal>([
  ["flow.lifecycle.run_paused", "paused"],
  ["flow.lifecycle.run_canceled", "canceled"],
  ["flow.run_location.not_found", "not-found"],
]);
const NO_GATE = "no gate for current step";
/**
 * The command prints `CODE: text`, or a line `ERROR CODE $.path: text` for each diagnostic. Any line may be the one,
 * since Node's own warnings come first.
 */
const LEADING_CODE = /^(?:ERROR |\w+: )?(flow(?:\.\w+)+)/gm;

const MIN_PAUSED_RETRY_MS = 5000;
const MAX_PAUSED_RETRY_MS = 300_000;

export function handBack(delayMs: number, why: string): RetryLater {
  return Object.assign(new RetryLater(delayMs), { message: why });
}

export function badRunId(runId: string): PermanentError {
  return new PermanentError(
    `${JSON.stringify(runId)} is not a Flow run id; give the bundle a runId with no slash, backslash or NUL, other than "." and ".."`,
  );
}

/** Reads an error that Flow threw, or one whose message is the command's stderr. */
export function refusalOf(error: unknown): Refusal | undefined {
  const text = textOf(error);
  const codes = Array.from(text.matchAll(LEADING_CODE), ([, code]) => code as string);
  if (codes.length === 0 && text.includes(NO_GATE)) return "no-gate";
  return codes.map((code) => REFUSALS.get(code)).find((refusal) => refusal !== undefined);
}

/** What a handler throws for an error of Flow's. `lateMs` is how long ago the newest deadline passed. */
export function failureFor(error: unknown, lateMs: number): Error {
  if (error instanceof PermanentError || error instanceof RetryLater) return error;
  const refusal = refusalOf(error);
  if (refusal === "paused") {
    // A short pause is noticed soon, and one of days costs few calls.
    const delayMs = Math.min(Math.max(Math.ceil(lateMs / 10), MIN_PAUSED_RETRY_MS), MAX_PAUSED_RETRY_MS);
    return handBack(delayMs, "the run is paused");
  }
  return new (refusal ? PermanentError : Error)(textOf(error), { cause: error });
}

/** The error's message, with its code at the start of a line. */
function textOf(error: unknown): string {
  const { code, message = error } = Object(error) as { code?: unknown; message?: unknown };
  const text = String(message);
  return typeof code === "string" && !text.startsWith(code) ? `${code}: ${text}` : text;
}
