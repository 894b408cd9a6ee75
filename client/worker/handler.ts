import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { spanMs } from "../arguments.js";

export interface FireContext {
  /** Aborts when the server has taken the fire back, when its job's timeout passes, or when `close` runs out of time. */
  readonly signal: AbortSignal;
}

/** Works on one fire. What it returns is kept as the fire's result; if it throws, the fire is tried again. */
export type FireHandler = (fire: Fire, context: FireContext) => unknown;

/** Throw this from a handler to fail the attempt, as any error does, and have the fire keep a result. */
export class HandlerError extends Error {
  override name = "HandlerError";
  readonly result: unknown;
  readonly backoffMs: number | undefined;

  /** `backoff` is the least span before the next attempt: text such as `"5m"`, or milliseconds. */
  constructor(message?: string, options?: ErrorOptions & { result?: unknown; backoff?: string | number }) {
    super(message, options);
    this.result = options?.result;
    this.backoffMs = options?.backoff === undefined ? undefined : spanMs(options.backoff, "backoff");
  }
}

/** Throw this from a handler to fail the fire now, with no further attempt. */
export class PermanentError extends HandlerError {
  override name = "PermanentError";
}

/** Throw this from a handler to have the fire offered again after a span, without using an attempt. */
export class RetryLater extends Error {
  override name = "RetryLater";
  readonly delayMs: number;

  /** The span is text such as `"5m"`, or milliseconds. */
  constructor(span: string | number) {
    const delayMs = spanMs(span, "span");
    super(`retry in ${delayMs} ms`);
    this.delayMs = delayMs;
  }
}
