import type { Ledger } from "./ledger.js";
import { type FireRecord, isOfferable } from "./records.js";
import { FIRES_PER_TRANSACTION } from "./revise-fires.js";
import { offer } from "./rules/delivery.js";
import type { Change, Queue } from "./store.js";
import type { Subscriber } from "./subscriber.js";

/** Turns some of the new fires among these changes into delivered ones. */
export type Dealer = (fires: Change<FireRecord>[], nowMs: number) => void;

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
      const { room, offerNext } = this.#seat(nowMs);
      if (room === 0) return true;
      const taken = await transaction.takeOfferable(this.queue, Math.min(room, FIRES_PER_TRANSACTION));
      for (const before of taken.records) changes.fires.push({ before, after: offerNext(before) });
      return taken.more;
    });
    this.stocked ||= more;
  }

  /** Deals a transaction's new fires before they are first written, as far as there is room. */
  dealNew(fires: Change<FireRecord>[], nowMs: number): void {
    let { room, offerNext } = this.#seat(nowMs);
    const { topics } = this.queue;
    for (let at = 0; at < fires.length && room > 0; at++) {
      const { before, after } = fires[at] as Change<FireRecord>;
      if (before || !after || !isOfferable(after) || (topics.length > 0 && !topics.includes(after.topic))) continue;
      fires[at] = { before, after: offerNext(after) };
      room--;
    }
  }

  /** `offerNext` gives the takers a fire each in turn, and may be called `room` times. */
  #seat(nowMs: number): { room: number; offerNext: (fire: FireRecord) => FireRecord } {
    const takers = this.takers(nowMs).sort((a, b) => a.lastTurn - b.lastTurn);
    let seats = takers.map((subscriber) => ({ subscriber, room: subscriber.room }));
    let turn = 0;
    const offerNext = (fire: FireRecord): FireRecord => {
      if (turn === seats.length) [seats, turn] = [seats.filter((seat) => seat.room > 0), 0];
      const seat = seats[turn++] as (typeof seats)[number];
      seat.room--;
      seat.subscriber.lastTurn = ++this.#turns;
      return offer(fire, seat.subscriber.id, seat.subscriber.ackTimeoutMs, nowMs);
    };
    return { room: seats.reduce((total, seat) => total + seat.room, 0), offerNext };
  }
}
