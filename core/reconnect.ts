import { Code, ConnectError } from "@connectrpc/connect";

// Keeps a server stream open, for workers, `tocsin tail` and the console alike.
//
// Tocsin's streams begin with an empty message, and repeat it every 15 quiet seconds. So a stream is live from its
// first message, and one that stays silent for much longer has lost its connection, even if no error says so. Whenever
// a stream ends, fails or falls silent, the next is opened after a wait that doubles with each failure in a row.

/** Silence is counted in checks, not read off a clock, so a blocked event loop is not taken for a dead server. */
const CHECKS_PER_SILENCE = 4;

export interface ReconnectTiming {
  /** How long a stream may say nothing. With 0 there is no limit, and no timer. */
  silenceMs: number;
  firstRetryMs: number;
  longestRetryMs: number;
}

export const RECONNECT_TIMING: ReconnectTiming = { silenceMs: 40_000, firstRetryMs: 100, longestRetryMs: 5_000 };

export interface ReconnectOptions {
  /** Default: `RECONNECT_TIMING`. */
  timing?: ReconnectTiming;
  /** Ends the stream and the loop. */
  signal?: AbortSignal;
  /** Hears that a stream was given up as silent, so that its connection can be dropped too. */
  onSilence?(reason: string): void;
}

export type StreamEvent<Message> =
  /** Comes before a stream's first message. The signal aborts when that stream is over. */
  | { kind: "live"; ended: AbortSignal }
  | { kind: "message"; message: Message }
  /** A stream is over, or could not be opened. */
  | { kind: "broken"; error: ConnectError; wasLive: boolean };

type Open<Message> = (signal: AbortSignal) => AsyncIterable<Message>;

/** The events of one stream after another. To give up, as on an error that would only repeat, leave the loop. */
export async function* reconnecting<Message>(
  open: Open<Message>,
  options: ReconnectOptions = {},
): AsyncGenerator<StreamEvent<Message>> {
  const { timing = RECONNECT_TIMING, signal } = options;
  for (let failures = 0; !signal?.aborted; failures++) {
    const startMs = performance.now();
    const { error, wasLive } = yield* readStream(open, { ...options, timing });
    if (signal?.aborted) return;
    // Only a stream that lasted resets the wait, so a server that accepts streams just to end them is not hammered.
    if (wasLive && performance.now() - startMs > timing.firstRetryMs * 10) failures = 0;
    yield { kind: "broken", error, wasLive };
    await pause(backoffMs(failures, timing), signal);
  }
}

/** Doubles with each failure. The jitter keeps clients that lost one server from returning in step. */
export function backoffMs(failures: number, timing: ReconnectTiming): number {
  return Math.min(timing.firstRetryMs * 2 ** failures, timing.longestRetryMs) * (0.5 + Math.random() / 2);
}

/** Reads one stream to its end, and returns why it ended. */
async function* readStream<Message>(
  open: Open<Message>,
  { timing: { silenceMs }, signal, onSilence }: ReconnectOptions & { timing: ReconnectTiming },
): AsyncGenerator<StreamEvent<Message>, { error: ConnectError; wasLive: boolean }> {
  const call = new AbortController();
  const end = (): void => call.abort();
  let error: ConnectError | undefined;
  let wasLive = false;
  let quietChecks = 0;

  function checkSilence(): void {
    if (++quietChecks <= CHECKS_PER_SILENCE) return;
    error = new ConnectError(`Tocsin has been silent for ${silenceMs / 1000} s`, Code.Unavailable);
    end();
    onSilence?.(error.rawMessage);
  }

  const watchdog = silenceMs > 0 ? setInterval(checkSilence, silenceMs / CHECKS_PER_SILENCE) : undefined;
  call.signal.addEventListener("abort", () => clearInterval(watchdog));
  signal?.addEventListener("abort", end);
  try {
    for await (const message of open(call.signal)) {
      if (call.signal.aborted) break;
      quietChecks = 0;
      if (!wasLive) yield { kind: "live", ended: call.signal };
      wasLive = true;
      yield { kind: "message", message };
    }
  } catch (reason) {
    error ??= ConnectError.from(reason);
  } finally {
    signal?.removeEventListener("abort", end);
    end();
  }
  return { error: error ?? new ConnectError("Tocsin ended the stream", Code.Unavailable), wasLive };
}

/** Waits for the span, or until the signal aborts. */
export function pause(spanMs: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const timer = setTimeout(wake, spanMs);
    signal?.addEventListener("abort", wake);
    function wake(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    }
  });
}
