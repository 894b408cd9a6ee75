import type { HeldRequest } from "./admission.js";

const NOTHING: Uint8Array = new Uint8Array();

/** Reads a request's body in runs of bytes. */
export class BodyReader {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #rest = NOTHING;

  constructor(body: AsyncIterable<Uint8Array>) {
    this.#chunks = body[Symbol.asyncIterator]();
  }

  /** The next `count` bytes, or fewer if the body ends. They count towards `held`, whose eviction ends the wait. */
  async take(count: number, held?: HeldRequest): Promise<{ chunks: Uint8Array[]; size: number }> {
    const chunks: Uint8Array[] = [];
    let size = 0;
    let eviction: unknown;
    let interrupt: ((error: unknown) => void) | undefined;
    if (held) {
      held.onEvicted = (error) => {
        eviction = error;
        interrupt?.(error);
      };
    }
    while (size < count) {
      if (this.#rest.length === 0) {
        const { done, value } = await new Promise<IteratorResult<Uint8Array>>((resolve, reject) => {
          interrupt = reject;
          this.#chunks.next().then(resolve, reject);
        });
        if (eviction) throw eviction;
        if (done) break;
        this.#rest = value;
      }
      const chunk = this.#rest.subarray(0, count - size);
      // An empty view would keep the whole buffer alive.
      this.#rest = chunk.length < this.#rest.length ? this.#rest.subarray(chunk.length) : NOTHING;
      held?.add(chunk.length);
      chunks.push(chunk);
      size += chunk.length;
    }
    return { chunks, size };
  }

  /** Does not wait, since a read of a stalled upload may never end. */
  close(): void {
    this.#chunks.return?.().catch(() => {});
  }
}
