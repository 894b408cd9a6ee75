/** Stock gRPC clients refuse a message of 4 MiB. */
const MAX_MESSAGE_BYTES = 1024 * 1024;

/** Cuts the lists of one message at 1 MiB together. The first item always fits. */
export class ByteBudget {
  #usedBytes = 0;

  /** The items from `start` on that still fit. */
  fit<T>(items: readonly T[], bytesOf: (item: T) => number, start = 0): T[] {
    let end = start;
    for (; end < items.length; end++) {
      const bytes = bytesOf(items[end] as T);
      if (this.#usedBytes > 0 && this.#usedBytes + bytes > MAX_MESSAGE_BYTES) break;
      this.#usedBytes += bytes;
    }
    return items.slice(start, end);
  }
}
