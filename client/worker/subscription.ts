import { Code, ConnectError } from "@connectrpc/connect";
import { type DeclaredTarget, TARGET_KINDS, targetTopic } from "../../core/targets.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { checkKeys, invalid, spanMs, wholeNumber } from "../arguments.js";
import type { FireHandler } from "./handler.js";
import type { Link, Reporter } from "./link.js";
import { Worker } from "./worker.js";

const MAX_IN_FLIGHT = 10_000;

/** A span is text such as `"30s"`, or milliseconds. */
export interface SubscribeOptions {
  /** Default: all topics; for job handlers, `jobs` if any is by id. The topics of `byTopic` are added. */
  topics?: readonly string[];
  /** The targets that the handler runs, so that their kinds' defaults hold. Their topics are added to `topics`. */
  targets?: readonly DeclaredTarget[];
  /** How many handlers run at once. Default: 10. */
  concurrency?: number;
  /** How many fires are held, running or queued. Default: ten times `concurrency`, at most 10,000. */
  maxInFlight?: number;
  /** How long the server waits for a sign of life before it takes a fire back. Default: 30 s. */
  ackTimeout?: string | number;
  /** The handler checks `dryRun`, and may be given dry runs. Default: false; job handlers each say so themselves. */
  dryRuns?: boolean;
  /** Hears of outages and of results that are not kept. Default: a warning on stderr, once per outage. */
  onError?: (error: ConnectError) => void;
  /** Closes the subscription when it aborts. */
  signal?: AbortSignal;
}

export interface CloseOptions {
  /** How long running handlers may take before their signals abort and their fires are given up. Default: 20 s. */
  timeout?: string | number;
}

export interface Subscription {
  /** Resolves when the first stream is live. Rejects if the subscription ends before that. */
  readonly ready: Promise<void>;
  /** Resolves when the subscription has drained. Rejects if the server refused its options or its targets. */
  readonly closed: Promise<void>;
  /** Starts nothing new, lets running handlers finish, acknowledges them and hands back the other fires. */
  close(options?: CloseOptions): Promise<void>;
}

/** `client.subscribe`: checks the options, and runs a worker with them. */
export function subscribe(link: Link, handler: FireHandler, options: SubscribeOptions): Subscription {
  const { topics = [], targets = [], signal } = options;
  if (typeof handler !== "function") throw invalid("handler", handler, "pass a function as the first argument");
  if (!Array.isArray(topics)) throw invalid("topics", topics, "pass an array");
  checkTargets(targets);
  const concurrency = wholeNumber(options.concurrency ?? 10, "concurrency", 1, MAX_IN_FLIGHT);
  const prefetch = options.maxInFlight ?? Math.min(10 * concurrency, MAX_IN_FLIGHT);
  const maxInFlight = wholeNumber(prefetch, "maxInFlight", 1, MAX_IN_FLIGHT);
  const ackTimeoutMs = spanMs(options.ackTimeout ?? "30s", "ackTimeout");

  const ready = deferred();
  const closed = deferred();
  const reporter = new ErrorReporter(options.onError);
  const worker = new Worker(link, handler, {
    topics: [...new Set([...topics, ...targets.map(({ name }) => targetTopic(name))])],
    targets,
    concurrency,
    maxInFlight,
    ackTimeoutMs,
    dryRuns: options.dryRuns === true,
    reporter,
    onLive: ready.resolve,
  });
  let draining: Promise<void> | undefined;
  let refusal: ConnectError | undefined;

  async function close(closeOptions: CloseOptions = {}): Promise<void> {
    checkKeys(closeOptions, "options", ["timeout"]);
    const { timeout = "20s" } = closeOptions;
    const reason = new ConnectError("the subscription was closed", Code.Canceled);
    draining ??= worker.close(spanMs(timeout, "timeout"), reason).then(() => {
      signal?.removeEventListener("abort", onAbort);
      ready.reject(refusal ?? new ConnectError("the subscription was closed before it was live", Code.Canceled));
      if (refusal) closed.reject(refusal);
      else closed.resolve();
    });
    await draining;
  }
  const onAbort = (): Promise<void> => close();

  signal?.addEventListener("abort", onAbort);
  if (signal?.aborted) close();
  worker.run().catch((error: ConnectError) => {
    refusal = error;
    reporter.report(error);
    close();
  });
  return { ready: ready.promise, closed: closed.promise, close };
}

export function checkTargets(targets: readonly DeclaredTarget[]): void {
  if (!Array.isArray(targets)) throw invalid("targets", targets, "pass an array");
  for (const [index, target] of targets.entries()) {
    const field = `targets[${index}]`;
    checkKeys(target, field, ["name", "kind", "pact"]);
    const { name, kind } = target;
    if (typeof name !== "string" || name === "") throw invalid(`${field}.name`, name, "pass the target's name");
    if (!Object.hasOwn(TARGET_KINDS, kind)) {
      throw invalid(`${field}.kind`, kind, `use ${Object.keys(TARGET_KINDS).join(" or ")}`);
    }
  }
}

/** Passes a subscription's troubles to `onError`, or else warns of each kind once until the next connection. */
export class ErrorReporter implements Reporter {
  readonly #warned = new Set<Code>();
  readonly #onError: SubscribeOptions["onError"];

  constructor(onError: SubscribeOptions["onError"]) {
    this.#onError = onError;
  }

  report(reason: unknown): void {
    const error = ConnectError.from(reason);
    try {
      if (this.#onError) this.#onError(error);
      else this.#warn(error);
    } catch (thrown) {
      this.#warn(ConnectError.from(thrown));
    }
  }

  resultNotKept({ id }: Fire, reason: unknown): void {
    const message = `fire ${id} is acknowledged, but its result is not kept: ${ConnectError.from(reason).rawMessage}`;
    this.report(new ConnectError(message, Code.DataLoss));
  }

  connected(): void {
    this.#warned.clear();
  }

  #warn({ code, rawMessage }: ConnectError): void {
    if (this.#warned.has(code)) return;
    this.#warned.add(code);
    process.emitWarning(rawMessage, "TocsinWarning");
  }
}

/** A promise that nobody has to await: its rejection does not end the process. */
function deferred(): { promise: Promise<void>; resolve(): void; reject(error: Error): void } {
  let resolve = (): void => {};
  let reject = (_error: Error): void => {};
  const promise = new Promise<void>((...settle) => {
    [resolve, reject] = settle;
  });
  promise.catch(() => {});
  return { promise, resolve, reject };
}
