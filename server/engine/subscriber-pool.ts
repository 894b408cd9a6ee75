import type { Ledger } from "./ledger.js";
import { type FireRecord, isOfferable } from "./records.js";
import { FIRES_PER_TRANSACTION } from "./revise-fires.js";
import { type Need, needOf, offer, withhold } from "./rules/delivery.js";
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
  /** What the fire at the head of the queue needs, if no subscriber could give it that. Younger fires wait behind it. */
  blockedBy: Need | undefined;
  /** How many fires a round reads. It shrinks while they can only go out a few at a time. */
  #readLimit = FIRES_PER_TRANSACTION;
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

  /** Whether a round could deliver the fire at the head of the queue. */
  canDeal(nowMs: number): boolean {
    return this.takers(nowMs).some((subscriber) => fits(seatOf(subscriber), this.blockedBy ?? "room"));
  }

  /** Deals one round. The attempts are on disk before any subscriber hears of them. */
  async deal(ledger: Ledger): Promise<void> {
    this.stocked = false;
    this.blockedBy = undefined;
    const { more, blockedBy } = await ledger.commit(async (transaction, changes, nowMs) => {
      const { room, offerNext } = this.#seat(nowMs);
      if (room === 0) return { more: true };
      const taken = await transaction.takeOfferable(this.queue, Math.min(room, this.#readLimit));
      for (const before of taken.records) {
        const after = offerNext(before);
        if (after) changes.fires.push({ before, after });
        else {
          this.#readLimit = changes.fires.length + 2;
          return { more: true, blockedBy: needOf(before) };
        }
      }
      this.#readLimit = Math.min(2 * this.#readLimit, FIRES_PER_TRANSACTION);
      return { more: taken.more };
    });
    // Fires that came in during the round may stand ahead of the one that it stopped at.
    if (!this.stocked) this.blockedBy = blockedBy;
    this.stocked ||= more;
  }

  /** Deals a transaction's new fires before they are first written, as far as there is room. */
  dealNew(fires: Change<FireRecord>[], nowMs: number): void {
    const { offerNext } = this.#seat(nowMs);
    const { topics } = this.queue;
    for (const [at, { before, after }] of fires.entries()) {
      if (before || !after || !isOfferable(after) || (topics.length > 0 && !topics.includes(after.topic))) continue;
      const offered = offerNext(after);
      if (!offered) return;
      fires[at] = { before, after: offered };
    }
  }

  /** `offerNext` gives the takers a fire each in turn, and returns nothing if none of them can take it. */
  #seat(nowMs: number): { room: number; offerNext: (fire: FireRecord) => FireRecord | undefined } {
    const seats = this.takers(nowMs)
      .sort((a, b) => a.lastTurn - b.lastTurn)
      .map(seatOf);
    const room = seats.reduce((total, seat) => total + seat.room, 0);
    const offerNext = (fire: FireRecord): FireRecord | undefined => {
      if (seats.length === 0) return undefined;
      const withheld = withhold(fire, nowMs);
      if (withheld) return withheld;
      const need = needOf(fire);
      const index = seats.findIndex((seat) => fits(seat, need));
      if (index < 0) return undefined;
      const seat = seats.splice(index, 1)[0] as Seat;
      seat.held++;
      if (--seat.room > 0 && need !== "alone") seats.push(seat);
      seat.subscriber.lastTurn = ++this.#turns;
      return offer(fire, seat.subscriber.id, seat.subscriber.ackTimeoutMs, nowMs);
    };
    return { room, offerNext };
  }
}

/** A subscriber as it stands within a round. */
interface Seat {
  readonly subscriber: Subscriber;
  room: number;
  held: number;
}

function seatOf(subscriber: Subscriber): Seat {
  return { subscriber, room: subscriber.room, held: subscriber.held.size };
}

function fits({ subscriber, held }: Seat, need: Need): boolean {
  return need === "room" || held < (need === "slot" ? subscriber.concurrency : 1);
}
