import { lowerBound } from "../../../core/lower-bound.js";
import { RecentCache } from "../../../core/recent-cache.js";
import { END, PAGE_ID_LENGTH, Space, successor } from "./keys.js";
import type { View } from "./view.js";

const READ_AHEAD_KEYS = 256;
const MAX_KEYS = 2 * READ_AHEAD_KEYS;
const OFFERABLE_QUEUES = 512;

/**
 * The front of an index that is consumed in order. LevelDB steps over every deleted key that a scan
 * meets, so the keys before a frontier are kept here and scans start there. A short queue is held whole
 * and needs no scan at all.
 */
export class QueueHead {
  readonly #end: string;
  /** From `#start` on: every key before `#frontier`, in order. */
  #keys: string[] = [];
  #start = 0;
  #frontier: string;

  constructor(prefix: string) {
    this.#frontier = prefix;
    this.#end = prefix + END;
  }

  /** No key is less than this. */
  get floor(): string {
    return this.#keys[this.#start] ?? this.#frontier;
  }

  /** Fewer than `count` only if the index has no more. Nothing may be written meanwhile. */
  async first(view: View, count: number): Promise<string[]> {
    const missing = count - (this.#keys.length - this.#start);
    if (missing > 0 && this.#frontier !== this.#end) {
      const limit = Math.max(missing, READ_AHEAD_KEYS);
      const keys = await view.keys({ gte: this.#frontier, lt: this.#end }, limit);
      this.#frontier = keys.length < limit ? this.#end : successor(keys.at(-1) as string);
      this.#keys = this.#keys.slice(this.#start).concat(keys);
      this.#start = 0;
    }
    return this.#keys.slice(this.#start, this.#start + count);
  }

  add(key: string): void {
    if (key >= this.#frontier) return;
    const at = lowerBound(this.#keys, key, this.#start);
    if (this.#keys[at] === key) return;
    this.#keys.splice(at, 0, key);
    if (this.#keys.length <= MAX_KEYS) return;
    const cut = this.#start + READ_AHEAD_KEYS;
    this.#frontier = this.#keys[cut] ?? this.#frontier;
    this.#keys = this.#keys.slice(this.#start, cut);
    this.#start = 0;
  }

  remove(key: string): void {
    if (this.#keys[this.#start] === key) {
      this.#start++;
    } else if (key < this.#frontier) {
      const at = lowerBound(this.#keys, key, this.#start);
      if (this.#keys[at] === key) this.#keys.splice(at, 1);
    }
  }
}

/** The heads of all such indexes. Those of topics that nobody has asked for lately are dropped. */
export class QueueHeads {
  readonly due = new QueueHead(Space.due);
  readonly wake = new QueueHead(Space.wake);
  readonly finished = new QueueHead(Space.finished);
  readonly failed = new QueueHead(Space.failed);
  readonly markExpiry = new QueueHead(Space.markExpiry);
  readonly #offerable = new RecentCache<QueueHead>(OFFERABLE_QUEUES);

  offerable(prefix: string): QueueHead {
    let head = this.#offerable.get(prefix);
    if (!head) {
      head = new QueueHead(prefix);
      this.#offerable.set(prefix, head);
    }
    return head;
  }

  holding(key: string): QueueHead | undefined {
    switch (key[0]) {
      case Space.due:
        return this.due;
      case Space.wake:
        return this.wake;
      case Space.finished:
        return this.finished;
      case Space.failed:
        return this.failed;
      case Space.markExpiry:
        return this.markExpiry;
      case Space.waitingByTopic:
        return this.#offerable.get(key.slice(0, -PAGE_ID_LENGTH));
      default:
        return undefined;
    }
  }
}
