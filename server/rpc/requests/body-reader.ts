import type { HeldRequest } from "./admission.js";

const NOTHING: Uint8Array = new Uint8Array();

/** Reads a request's body in runs of bytes. */
export class BodyReader {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #rest = NOTHING;

  constructor(body: AsyncIterable<Uint8Array>) {
    this.#chunks = body[Symbol.asyncIterator]();
  }

  /**
   * The next `count` bytes, or fewer if the body ends, in a buffer of their own. They count towards `held`, whose
   * eviction ends the wait. The `expected` ones are copied as they come, so that their chunks are freed at once.
   */
  async take(count: number, held?: HeldRequest, expected = count): Promise<Buffer> {
    let buffer: Buffer | undefined;
    const unexpected: Uint8Array[] = [];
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
      buffer ??= Buffer.allocUnsafe(expected);
      const room = Math.max(expected - size, 0);
      if (room > 0) buffer.set(chunk.subarray(0, room), size);
      if (room < chunk.length) unexpected.push(chunk.subarray(room));
      size += chunk.length;
    }
    buffer ??= Buffer.alloc(0);
    return size > expected ? Buffer.concat([buffer, ...unexpected]) : buffer.subarray(0, size);
  }

  /** Does not wait, since a read of a stalled upload may never end. */
  close(): void {
    this.#chunks.return?.().catch(() => {});
  }
}
