import { DEFAULT_MAX_ATTEMPTS } from "../../../core/limits.js";
import { isTargetTopic, TARGET_DEFAULTS, type TargetKind } from "../../../core/targets.js";
import { amend, type FireRecord, isOfferable } from "../records.js";
import { FIRES_PER_TRANSACTION } from "../revise-fires.js";
import { type Need, needOf, offer, postpone, withhold } from "../rules/delivery.js";
import type { Change, Queue } from "../store.js";
import type { Transactor } from "../transactor.js";
import { guardRound, needsGuard } from "./pact-guard.js";
import type { Subscriber } from "./subscriber.js";

const FIRST_PATIENCE_MS = 10_000;
const STEP_ASIDE_FACTOR = 4;
/** How often a fire that waits for an earlier one of its job looks again. */
const TURN_CHECK_MS = 5000;

/**
 * The subscribers of this process that asked for the same topics, and so share one queue.
 *
 * A round is one transaction. It takes the oldest waiting fires and assigns them to the subscribers in turn, as far as
 * they have room. A fire that needs more than room (see `Need`) ends the round if no subscriber can give it that, so
 * that younger fires do not keep the subscribers busy for ever.
 *
 * A suspect is a fire that may be crashing its subscribers. It needs one that holds nothing, and a single long fire can
 * put that off for hours. So suspects hold the queue up only for a span, their patience, and then step aside for four
 * times as long. They come back with twice the patience, so that in the end they outwait any fire.
 */
export class SubscriberGroup {
  readonly queue: Queue;
  readonly subscribers = new Set<Subscriber>();
  /** The kinds of the targets among its topics, by topic, as they were when its newest subscriber came. */
  targetKinds: ReadonlyMap<string, TargetKind> = new Map();
  /** The round that is under way. A group runs one at a time. */
  round: Promise<void> | undefined;
  /** False only if the last round emptied the queue and no fire is known to have entered it since. */
  #mayHaveBacklog = true;
  /** What the oldest fire needs, if the last round stopped at it. */
  #oldestNeeds: Need = "room";
  /** Lets a round tell whether the queue changed while it ran. */
  #changeCount = 0;
  /** How many fires a round reads. It shrinks while they can only go out a few at a time. */
  #readLimit = FIRES_PER_TRANSACTION;
  #turnCount = 0;
  /** Since when suspects have held the queue up, and for how long they may. */
  #holdUp: { readonly sinceMs: number; readonly patienceMs: number } | undefined;

  constructor(queue: Queue) {
    this.queue = queue;
  }

  get mayHaveBacklog(): boolean {
    return this.#mayHaveBacklog;
  }

  /** A fire has entered the queue, or may have. */
  noteArrival(): void {
    this.#mayHaveBacklog = true;
    this.noteChange();
  }

  /** The queue has changed, so its oldest fire may no longer be the one that held it up. */
  noteChange(): void {
    this.#oldestNeeds = "room";
    this.#changeCount++;
  }

  takes(topic: string): boolean {
    return this.queue.topics.length === 0 ? !isTargetTopic(topic) : this.queue.topics.includes(topic);
  }

  takesAny(topics: ReadonlySet<string>): boolean {
    if (this.queue.topics.length > 0) return this.queue.topics.some((topic) => topics.has(topic));
    for (const topic of topics) if (!isTargetTopic(topic)) return true;
    return false;
  }

  competesWith(other: SubscriberGroup): boolean {
    const [named, rival] = this.queue.topics.length > 0 ? [this, other] : [other, this];
    return named.queue.topics.length === 0 || named.queue.topics.some((topic) => rival.takes(topic));
  }

  /** Whether all its subscribers have lately let a fire time out. */
  isCoolingDown(nowMs: number): boolean {
    return [...this.subscribers].every((subscriber) => subscriber.isCoolingDown(nowMs));
  }

  /** Whether a round could deliver anything. */
  needsRound(nowMs: number): boolean {
    return this.#mayHaveBacklog && this.#capacities(nowMs).some((capacity) => meets(capacity, this.#oldestNeeds));
  }

  async runRound(transactor: Transactor): Promise<void> {
    this.#mayHaveBacklog = false;
    const changeCount = this.#changeCount;
    const { more, oldestNeeds } = await transactor.commit(async (transaction, changes, nowMs) => {
      let capacities = this.#capacities(nowMs);
      const room = capacities.reduce((total, capacity) => total + capacity.room, 0);
      if (room === 0) return { more: true };
      const taken = await transaction.takeOfferable(this.queue, Math.min(room, this.#readLimit));
      const subscribers = capacities.map(({ subscriber }) => subscriber);
      let behind: ReadonlySet<string> | undefined;
      if (taken.records.length > 0 && subscribers.some(needsGuard)) {
        behind = await guardRound(transaction, subscribers, taken.records);
        capacities = capacities.filter(({ subscriber }) => !subscriber.draining);
      }
      for (const before of taken.records) {
        const after = behind?.has(before.id)
          ? postpone(before, TURN_CHECK_MS, nowMs)
          : this.#assign(before, capacities, nowMs);
        if (!after) {
          // Enough for as many as this round assigned, the fire that it stopped at, and one to grow by.
          this.#readLimit = changes.fires.length + 2;
          return { more: true, oldestNeeds: needOf(this.#withAttempts(before)) };
        }
        changes.fires.push({ before, after });
      }
      this.#readLimit = Math.min(2 * this.#readLimit, FIRES_PER_TRANSACTION);
      return { more: taken.more };
    });
    this.#mayHaveBacklog ||= more;
    if (oldestNeeds && changeCount === this.#changeCount) this.#oldestNeeds = oldestNeeds;
  }

  /** Assigns a transaction's new fires before they are first written, as far as the subscribers can take them. */
  assignNew(fires: Change<FireRecord>[], nowMs: number): void {
    const capacities = this.#capacities(nowMs);
    if (capacities.some(({ subscriber }) => needsGuard(subscriber))) return;
    for (const [index, { before, after }] of fires.entries()) {
      if (before || !after || !isOfferable(after) || !this.takes(after.topic)) continue;
      const assigned = this.#assign(after, capacities, nowMs);
      if (!assigned) return;
      fires[index] = { before, after: assigned };
    }
  }

  /** Of those who may be given fires now, with the one that was served longest ago first. */
  #capacities(nowMs: number): Capacity[] {
    const all = [...this.subscribers].filter((subscriber) => !subscriber.draining);
    const responsive = all.filter((subscriber) => !subscriber.isCoolingDown(nowMs));
    return (responsive.length > 0 ? responsive : all)
      .filter((subscriber) => subscriber.room > 0)
      .sort((a, b) => a.lastTurn - b.lastTurn)
      .map((subscriber) => ({ subscriber, room: subscriber.room, held: subscriber.held.size }));
  }

  /** Gives the fire to the first subscriber that can take it, which then goes to the back. Nothing if none can. */
  #assign(waiting: FireRecord, capacities: Capacity[], nowMs: number): FireRecord | undefined {
    if (capacities.length === 0) return undefined;
    const fire = this.#withAttempts(waiting);
    const withheld = withhold(fire, nowMs);
    if (withheld) return withheld;
    const need = needOf(fire);
    const index = capacities.findIndex((capacity) => meets(capacity, need));
    if (index < 0) return need === "alone" ? this.#stepAside(fire, nowMs) : undefined;
    if (need === "alone") this.#holdUp = undefined;
    const capacity = capacities.splice(index, 1)[0] as Capacity;
    capacity.held++;
    if (--capacity.room > 0 && need !== "alone") capacities.push(capacity);
    const { subscriber } = capacity;
    subscriber.lastTurn = ++this.#turnCount;
    return offer(fire, subscriber.id, subscriber.ackTimeoutMs, nowMs);
  }

  /** A target's fire learns its attempts this late, since it may be made before any worker has declared the target. */
  #withAttempts(fire: FireRecord): FireRecord {
    const kind = fire.maxAttempts === undefined ? this.targetKinds.get(fire.topic) : undefined;
    const maxAttempts = kind ? TARGET_DEFAULTS[kind].maxAttempts : DEFAULT_MAX_ATTEMPTS;
    // The usual number is left unset, so that a target which becomes a command does not get its fires twenty times.
    return maxAttempts === DEFAULT_MAX_ATTEMPTS ? fire : amend(fire, { maxAttempts });
  }

  /** The suspect, postponed, if it has held the queue up for long enough. */
  #stepAside(fire: FireRecord, nowMs: number): FireRecord | undefined {
    const { sinceMs, patienceMs } = this.#holdUp ?? { sinceMs: Number.POSITIVE_INFINITY, patienceMs: 0 };
    const [waitedMs, returnsAfterMs] = [nowMs - sinceMs, (1 + STEP_ASIDE_FACTOR) * patienceMs];
    if (waitedMs >= patienceMs && waitedMs < returnsAfterMs) return postpone(fire, returnsAfterMs - waitedMs, nowMs);
    if (waitedMs < 0 || waitedMs >= returnsAfterMs) {
      // After a long quiet these are other suspects, which start afresh.
      const hasReturned = waitedMs >= 0 && waitedMs < 2 * returnsAfterMs;
      this.#holdUp = { sinceMs: nowMs, patienceMs: hasReturned ? 2 * patienceMs : FIRST_PATIENCE_MS };
    }
    return undefined;
  }
}

/** What a subscriber can still take within one transaction, which it hears of only after the commit. */
interface Capacity {
  readonly subscriber: Subscriber;
  room: number;
  held: number;
}

function meets({ subscriber, held }: Capacity, need: Need): boolean {
  return need === "room" || held < (need === "slot" ? subscriber.concurrency : 1);
}
