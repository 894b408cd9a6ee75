import type { Ledger } from "./ledger.js";
import { FIRES_PER_TRANSACTION } from "./revise-fires.js";
import { offer } from "./rules/delivery.js";
import type { Queue } from "./store.js";
import type { Subscriber } from "./subscriber.js";

/** The subscribers that asked for the same queue. One transaction deals fires to all of them. */
export class SubscriberPool {
  readonly queue: Queue;
  readonly subscribers = new Set<Subscriber>();
  /** The queue may hold something. */
  stocked = true;
  /** The round that is under way. */
  round: Promise<void> | undefined;
  #turns = 0;

  constructor(queue: Queue) {
    this.queue = queue;
  }

  carriesAny(topics: ReadonlySet<string>): boolean {
    return this.queue.topics.length === 0 || this.queue.topics.some((topic) => topics.has(topic));
  }

  sharesTopicWith(other: SubscriberPool): boolean {
    return (
      this.queue.topics.length === 0 ||
      other.queue.topics.length === 0 ||
      this.queue.topics.some((topic) => other.queue.topics.includes(topic))
    );
  }

  isResting(nowMs: number): boolean {
    return [...this.subscribers].every((subscriber) => subscriber.restsUntilMs > nowMs);
  }

  /** Those who may be given fires now. */
  takers(nowMs: number): Subscriber[] {
    const all = [...this.subscribers].filter((subscriber) => !subscriber.draining);
    const rested = all.filter((subscriber) => subscriber.restsUntilMs <= nowMs);
    return (rested.length > 0 ? rested : all).filter((subscriber) => subscriber.room > 0);
  }

  /** Deals one round. The attempts are on disk before any subscriber hears of them. */
  async deal(ledger: Ledger): Promise<void> {
    this.stocked = false;
    const more = await ledger.commit(async (transaction, changes, nowMs) => {
      const takers = this.takers(nowMs).sort((a, b) => a.lastTurn - b.lastTurn);
      let seats = takers.map((subscriber) => ({ subscriber, room: subscriber.room }));
      const room = seats.reduce((total, seat) => total + seat.room, 0);
      if (room === 0) return true;
      const taken = await transaction.takeOfferable(this.queue, Math.min(room, FIRES_PER_TRANSACTION));
      let turn = 0;
      for (const before of taken.records) {
        if (turn === seats.length) [seats, turn] = [seats.filter((seat) => seat.room > 0), 0];
        const seat = seats[turn++] as (typeof seats)[number];
        seat.room--;
        seat.subscriber.lastTurn = ++this.#turns;
        changes.fires.push({ before, after: offer(before, seat.subscriber.id, seat.subscriber.ackTimeoutMs, nowMs) });
      }
      return taken.more;
    });
    this.stocked ||= more;
  }
}
