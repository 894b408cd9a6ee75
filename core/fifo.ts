/** A queue whose `shift` takes constant time, however long it is. */
export class Fifo<T> {
  #incoming: T[] = [];
  /** Oldest last. */
  #outgoing: T[] = [];

  get size(): number {
    return this.#incoming.length + this.#outgoing.length;
  }

  push(item: T): void {
    this.#incoming.push(item);
  }

  clear(): void {
    this.#incoming = [];
    this.#outgoing = [];
  }

  shift(): T | undefined {
    if (this.#outgoing.length === 0) [this.#outgoing, this.#incoming] = [this.#incoming.reverse(), this.#outgoing];
    return this.#outgoing.pop();
  }
}
