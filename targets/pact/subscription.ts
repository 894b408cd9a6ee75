import type { CloseOptions, Subscription } from "../../client/worker/subscription.js";

/** Opens a stream for the targets as they are. Undefined if there are none. */
type OpenStream = () => Subscription | undefined;

/** The stream of an executor's fires, which is replaced when its targets change, and the follower beside it. */
export class ExecutorSubscription implements Subscription {
  readonly ready: Promise<void>;
  readonly closed: Promise<void>;
  readonly #open: OpenStream;
  readonly #ending = new AbortController();
  /** The current one, and those that are draining. */
  readonly #streams = new Set<Subscription>();
  #current: Subscription | undefined;
  #settleReady: (as?: Promise<void>) => void = () => {};
  #failure: unknown;
  #closeOptions: CloseOptions | undefined;

  /** `follow` runs until its signal aborts or the executor stops. It is told when the sidecar has taken the targets. */
  constructor(open: OpenStream, follow: (until: AbortSignal, ready: Promise<void>) => Promise<void>) {
    this.#open = open;
    this.ready = new Promise((resolve) => {
      this.#settleReady = resolve;
    });
    this.renew();
    this.closed = follow(this.#ending.signal, this.ready)
      .catch((error) => this.#end(error))
      .then(async () => {
        this.#end();
        await Promise.all([...this.#streams].map((stream) => stream.close(this.#closeOptions)));
        if (this.#failure) throw this.#failure;
      });
    // Nobody has to await them.
    for (const promise of [this.ready, this.closed]) promise.catch(() => {});
  }

  renew(): void {
    if (this.#ending.signal.aborted) return;
    const [previous, stream] = [this.#current, this.#open()];
    this.#current = stream;
    previous?.close();
    if (!stream) {
      this.#settleReady();
      return;
    }
    this.#streams.add(stream);
    const settleReady = (): unknown => stream === this.#current && this.#settleReady(stream.ready);
    stream.ready.then(settleReady, settleReady);
    // The current stream also closes with its client, or when the sidecar refuses it.
    const onClosed = (error?: unknown): void => {
      this.#streams.delete(stream);
      if (stream === this.#current) this.#end(error);
    };
    stream.closed.then(onClosed, onClosed);
  }

  async close(options?: CloseOptions): Promise<void> {
    this.#closeOptions ??= options;
    this.#end();
    await this.closed.catch(() => {});
  }

  #end(error?: unknown): void {
    this.#failure ??= error;
    this.#ending.abort();
  }
}
