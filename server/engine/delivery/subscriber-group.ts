import { DEFAULT_MAX_ATTEMPTS } from "../../../core/limits.js";
import { isTargetTopic, TARGET_DEFAULTS, type TargetKind } from "../../../core/targets.js";
import { fireWork, roomFor } from "../jobs/workload.js";
import { amend, type FireRecord, isOfferable } from "../records.js";
import { FIRES_PER_TRANSACTION } from "../revise-fires.js";
import { type Need, needOf, offer, postpone, withhold } from "../rules/delivery.js";
import { isInLine } from "../rules/retry-line.js";
import type { Change, Lane, Queue } from "../store.js";
import type { Transactor } from "../transactor.js";
import { allow, spendAllowances } from "./allowances.js";
import { guardLines } from "./line-guard.js";
import { guardRound, needsGuard } from "./pact-guard.js";
import type { Subscriber } from "./subscriber.js";
import { type Turn, Turns, takeShares } from "./turns.js";

/** A round with little room still looks at this many lanes, since they may be paused or have been emptied. */
const MIN_LANES = 32;
const FIRST_PATIENCE_MS = 10_000;
const STEP_ASIDE_FACTOR = 4;
/** How often a fire that waits for an earlier one of its job looks again. */
const TURN_CHECK_MS = 5000;

/**
 * The subscribers of this process that asked for the same topics, and so share one queue.
 *
 * A round is one transaction. It takes the oldest waiting fires of the topics whose turn it is (turns.ts), as far as
 * their controls allow (allowances.ts), and assigns them to the subscribers in turn, as far as they have room. A fire
 * that needs more than room (see `Need`) ends the round if no subscriber can give it that, so that other fires do not
 * keep the subscribers busy for ever.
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
  /** Its last round left fires that it could have delivered, given more room. */
  isBehind = false;
  readonly #turns: Turns;
  /** What the next fire needs, if the last round stopped at it. */
  #nextNeeds: Need = "room";
  /** Lets a round tell whether the queue changed while it ran. */
  #changeCount = 0;
  /** How many fires a round reads. It shrinks while they can only go out a few at a time. */
  #readLimit = FIRES_PER_TRANSACTION;
  #turnCount = 0;
  /** Since when suspects have held the queue up, and for how long they may. */
  #holdUp: { readonly sinceMs: number; readonly patienceMs: number } | undefined;

  constructor(queue: Queue) {
    this.queue = queue;
    this.#turns = new Turns(queue);
  }

  /** False only if no fire is known to wait, other than on topics that allow no delivery. */
  get mayHaveBacklog(): boolean {
    return !this.#turns.isEmpty || this.#turns.isSearching;
  }

  /** Fires have entered these lanes, or may have. Returns whether any of them is this group's. */
  noteArrivals(lanes: readonly Lane[]): boolean {
    const own = lanes.filter(({ topic, dryRuns }) => (!dryRuns || this.queue.dryRuns) && this.takes(topic));
    for (const lane of own) this.#turns.noteArrival(lane);
    if (own.length > 0) this.noteChange();
    return own.length > 0;
  }

  /** The queue may hold fires that this process has not heard of. */
  noteUnknown(): void {
    this.#turns.noteUnknown();
    this.noteChange();
  }

  /** The controls of these topics may allow more than they did. */
  unblock(topics: Iterable<string>): void {
    for (const topic of topics) this.#turns.unblock(topic);
    this.noteChange();
  }

  /** See `Turns.wake`. */
  wake(nowMs: number): number {
    return this.#turns.wake(nowMs);
  }

  /** The queue has changed, so its next fire may no longer be the one that held it up. */
  noteChange(): void {
    this.#nextNeeds = "room";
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
    return this.mayHaveBacklog && this.#capacities(nowMs).some((capacity) => meets(capacity, this.#nextNeeds));
  }

  /** Returns when the first of the topics that it found held back by their rate may go on. Infinite if it found none. */
  async runRound(transactor: Transactor, capped: Set<string>): Promise<number> {
    if (this.#turns.isSearching) await this.#turns.search(transactor.store);
    if (this.#turns.isEmpty) return Number.POSITIVE_INFINITY;
    const changeCount = this.#changeCount;
    const { turns, stop, nowMs } = await transactor.commit(async (transaction, changes, nowMs) => {
      let capacities = this.#capacities(nowMs);
      const room = capacities.reduce((total, capacity) => total + capacity.room, 0);
      if (room === 0) return { turns: [], nowMs };
      const limit = Math.min(room, this.#readLimit);
      const turns = this.#turns.next(Math.max(limit, MIN_LANES));
      const limited = await allow(transaction, turns, capped, nowMs);
      await takeShares(transaction, turns, limit);
      const taken = this.#inOrder(turns);
      const subscribers = capacities.map(({ subscriber }) => subscriber);
      let behind: ReadonlySet<string> | undefined;
      if (taken.length > 0 && subscribers.some(needsGuard)) {
        behind = await guardRound(
          transaction,
          subscribers,
          taken.map(({ fire }) => fire),
        );
        capacities = capacities.filter(({ subscriber }) => !subscriber.draining);
      }
      const waitsMs = taken.some(({ fire }) => isInLine(fire))
        ? await guardLines(
            transaction,
            taken.map(({ fire }) => fire),
          )
        : undefined;
      let stop: TakenFire | undefined;
      for (const pick of taken) {
        const before = pick.fire;
        const waitMs = behind?.has(before.id) ? TURN_CHECK_MS : waitsMs?.get(before.id);
        const after = waitMs ? postpone(before, waitMs, nowMs) : this.#assign(before, capacities, nowMs);
        if (!after) {
          stop = pick;
          break;
        }
        changes.fires.push({ before, after });
        pick.turn.served++;
      }
      spendAllowances(limited, changes, nowMs);
      // After a stop: enough for as many as this round assigned, the fire that it stopped at, and one to grow by.
      const most = Math.min(
        FIRES_PER_TRANSACTION,
        roomFor(taken, ({ fire }) => fireWork(fire)),
      );
      this.#readLimit = Math.min(stop ? changes.fires.length + 2 : 2 * this.#readLimit, most);
      return { turns, stop, nowMs };
    });
    this.#turns.end(turns, stop?.turn, nowMs);
    if (turns.length > 0)
      this.isBehind =
        turns.length >= MIN_LANES || turns.some(({ more, taken, allowed }) => more && taken.length < allowed);
    if (stop && changeCount === this.#changeCount) this.#nextNeeds = needOf(this.#withAttempts(stop.fire));
    return Math.min(...turns.flatMap(({ returnsAtMs }) => returnsAtMs ?? []));
  }

  /**
   * Assigns a transaction's new fires before they are first written, as far as the subscribers can take them. Those of
   * the `controlled` topics are left to a round.
   */
  assignNew(fires: Change<FireRecord>[], nowMs: number, controlled: ReadonlySet<string>): void {
    const capacities = this.#capacities(nowMs);
    if (capacities.some(({ subscriber }) => needsGuard(subscriber))) return;
    for (const [index, { before, after }] of fires.entries()) {
      if (before || !after || !isOfferable(after) || !this.takes(after.topic)) continue;
      // A topic that was set aside may have older fires, even if another replica has just lifted its controls.
      if (controlled.has(after.topic) || this.#turns.isBlocked(after.topic)) continue;
      const assigned = this.#assign(after, capacities, nowMs);
      if (!assigned) return;
      fires[index] = { before, after: assigned };
    }
  }

  /**
   * The taken fires by id. But if the round may stop short while topics have a backlog, the order decides who waits,
   * and then each topic's first comes before any topic's second.
   */
  #inOrder(turns: readonly Turn[]): TakenFire[] {
    const picks = turns.flatMap((turn) => turn.taken.map((fire, rank) => ({ turn, fire, rank })));
    if (turns.length === 1) return picks;
    const hasBacklog = turns.some(({ more, taken, allowed }) => more && taken.length < allowed);
    return hasBacklog && picks.some(({ fire }) => needOf(this.#withAttempts(fire)) !== "room")
      ? picks.sort((a, b) => a.rank - b.rank)
      : picks.sort((a, b) => (a.fire.id < b.fire.id ? -1 : 1));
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

interface TakenFire {
  readonly fire: FireRecord;
  readonly turn: Turn;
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
