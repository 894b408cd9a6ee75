import { quote, TocsinError } from "./errors.js";
import { fireIdsHeldBy } from "./held-fires.js";
import type { Ledger } from "./ledger.js";
import {
  checkId,
  checkOptionalId,
  checkRange,
  checkSpan,
  checkTopics,
  MAX_ACK_TIMEOUT_MS,
  MAX_BATCH,
} from "./limits.js";
import { type FireRecord, isOfferable } from "./records.js";
import { reviseFires } from "./revise-fires.js";
import { handBack, lose, release } from "./rules/delivery.js";
import type { Change, Queue } from "./store.js";
import { Subscriber } from "./subscriber.js";
import { type Dealer, SubscriberPool } from "./subscriber-pool.js";

export interface SubscribeOptions {
  /** Default: all. */
  readonly topics?: readonly string[] | undefined;
  /** Default: 100. */
  readonly maxInFlight?: number | undefined;
  /** How many fires it works on at once. Default: 1. */
  readonly concurrency?: number | undefined;
  /** Default: 30 s. */
  readonly ackTimeoutMs?: number | undefined;
  /** It can handle dry runs. Default: false. */
  readonly dryRuns?: boolean | undefined;
  /** The subscriber's own name for the stream, for `drain`. */
  readonly subscriptionId?: string | undefined;
}

/** How long a subscriber that let a fire time out is passed over for others. */
const REST_MS = 5000;

interface Member {
  readonly subscriber: Subscriber;
  readonly pool: SubscriberPool;
  readonly subscriptionId?: string | undefined;
}

/** Moves waiting fires to the subscribers of this process, and takes them back from those that leave. */
export class Dispatcher {
  readonly #ledger: Ledger;
  readonly #onError: (error: unknown) => void;
  readonly #pools = new Map<string, SubscriberPool>();
  /** By holder. One that has left stays until its fires are taken back. */
  readonly #members = new Map<string, Member>();
  readonly #tasks = new Set<Promise<void>>();
  #recounting: Promise<unknown> = Promise.resolve();
  #checkedFailures = 0;
  #stopped = false;

  constructor(ledger: Ledger, onError: (error: unknown) => void) {
    this.#ledger = ledger;
    this.#onError = onError;
    ledger.onCommit(({ fires }) => this.#follow(fires));
    // In a shared store the round would run beside that transaction, and find nothing.
    if (!ledger.store.sharing) ledger.onDraft = ({ fires }) => this.#anticipate(fires);
  }

  /** The open subscriptions, by what they asked for. */
  get queues(): { queue: Queue; subscribers: number }[] {
    return Array.from(this.#pools.values(), ({ queue, subscribers }) => ({ queue, subscribers: subscribers.size }));
  }

  get holdsFires(): boolean {
    return [...this.#members.values()].some(({ subscriber }) => subscriber.held.size > 0);
  }

  mayDeliverDryRun(topic: string): boolean {
    return [...this.#pools.values()].some((pool) => pool.queue.dryRuns && pool.carriesAny(new Set([topic])));
  }

  subscribe(options: SubscribeOptions): Subscriber {
    const {
      topics = [],
      maxInFlight = 100,
      concurrency = 1,
      ackTimeoutMs = 30_000,
      dryRuns = false,
      subscriptionId,
    } = options;
    checkOptionalId("subscriptionId", subscriptionId);
    checkTopics(topics);
    checkRange("maxInFlight", maxInFlight, 1, MAX_BATCH);
    checkRange("concurrency", concurrency, 1, MAX_BATCH);
    checkSpan("ackTimeout", ackTimeoutMs, 1, MAX_ACK_TIMEOUT_MS);
    if (this.#stopped) throw new TocsinError("unavailable", "the server is stopping; subscribe again shortly");
    const queue: Queue = { topics: [...new Set(topics)].sort(), dryRuns };
    const key = JSON.stringify(queue);
    const pool = this.#pools.get(key) ?? new SubscriberPool(queue);
    const subscriber: Subscriber = new Subscriber(
      { maxInFlight, concurrency, ackTimeoutMs },
      {
        onRoom: () => this.#serve(pool),
        onClose: () => {
          pool.subscribers.delete(subscriber);
          if (pool.subscribers.size === 0) this.#pools.delete(key);
          this.#track(this.#dismiss({ subscriber, pool }));
        },
      },
    );
    this.#pools.set(key, pool);
    this.#members.set(subscriber.id, { subscriber, pool, subscriptionId });
    pool.subscribers.add(subscriber);
    this.#serve(pool);
    return subscriber;
  }

  /** Deals the subscription no more fires, and returns those that it holds. */
  async drain(subscriptionId: string): Promise<{ fireId: string; attempt: number }[]> {
    checkId("subscriptionId", subscriptionId);
    const member = [...this.#members.values()].findLast((candidate) => candidate.subscriptionId === subscriptionId);
    if (!member || member.subscriber.closed) {
      throw new TocsinError("not_found", `subscriptionId: this server has no open stream ${quote(subscriptionId)}`);
    }
    member.subscriber.draining = true;
    await member.pool.round?.catch(() => undefined);
    this.#serve(member.pool);
    return Array.from(member.subscriber.held, ([fireId, attempt]) => ({ fireId, attempt }));
  }

  /** Looks at the store again, for what other replicas did, and what a failed commit left undone or did unheard. */
  async poll(): Promise<void> {
    const { failures, store } = this.#ledger;
    const hasFailed = failures !== this.#checkedFailures;
    const members = [...this.#members.values()];
    if (hasFailed) for (const member of members) if (member.subscriber.closed) await this.#dismiss(member);
    if (hasFailed || store.sharing) await this.#recount(members.map(({ subscriber }) => subscriber));
    this.#checkedFailures = failures;
    this.restock();
  }

  /** Any queue may hold fires that this process has not heard of. */
  restock(): void {
    for (const pool of this.#pools.values()) {
      pool.stocked = true;
      pool.blockedBy = undefined;
      this.#serve(pool);
    }
  }

  /**
   * Lets a transaction deal the fires that it makes, which saves each a write. Only pools with nothing older
   * waiting take part, and the transaction counts as their round.
   */
  async dealWithin<T>(transact: (deal: Dealer) => Promise<T>): Promise<T> {
    // Otherwise one tick that met a round would leave its fires to the next round, and so on for ever.
    await Promise.allSettled(Array.from(this.#pools.values(), (pool) => pool.round));
    const nowMs = this.#ledger.clock.nowMs();
    const pools = [...this.#pools.values()].filter((pool) => !pool.round && !pool.stocked && !pool.isResting(nowMs));
    const result = transact((fires, atMs) => {
      // Between a failed commit and the next poll, fires may wait that no pool knows of.
      if (this.#stopped || this.#ledger.failures !== this.#checkedFailures) return;
      // A transaction that ran ahead of this one may have put older fires in line.
      for (const pool of pools) if (!pool.stocked) pool.dealNew(fires, atMs);
    });
    const round = Promise.allSettled([result]).then(() => {
      for (const pool of pools) pool.round = undefined;
      this.#serveAll(pools);
    });
    for (const pool of pools) pool.round = round;
    this.#track(round);
    return result;
  }

  /** Resolves when nothing more can be delivered for now. */
  async settled(): Promise<void> {
    while (this.#tasks.size > 0) await Promise.all(this.#tasks);
  }

  stopDelivering(): void {
    this.#stopped = true;
  }

  async close(): Promise<void> {
    this.stopDelivering();
    for (const { subscriber } of this.#members.values()) subscriber.close();
    await this.settled();
  }

  #follow(changes: readonly Change<FireRecord>[]): void {
    const stockedTopics = new Set<string>();
    const leftTopics = new Set<string>();
    const freedPools = new Set<SubscriberPool>();
    const nowMs = this.#ledger.clock.nowMs();
    const { sharing } = this.#ledger.store;
    for (const { before, after } of changes) {
      // `anticipate` has seen to new fires, and a second round for them would only delay the next.
      if (after && isOfferable(after) && (before || sharing)) stockedTopics.add(after.topic);
      if (before && isOfferable(before)) leftTopics.add(before.topic);
      if (before?.holder === after?.holder) continue;
      if (after?.holder) this.#members.get(after.holder)?.subscriber.hold(after);
      const former = before?.holder && this.#members.get(before.holder);
      if (!former) {
        if (before?.holder) sharing?.announce("freed");
        continue;
      }
      former.subscriber.held.delete(before.id);
      former.subscriber.restsUntilMs = after?.answered ? 0 : nowMs + REST_MS;
      freedPools.add(former.pool);
    }
    if (stockedTopics.size > 0) sharing?.announce("stocked");
    for (const pool of this.#stock(stockedTopics)) freedPools.add(pool);
    // The fire that a queue was stuck behind may have gone to another queue, or been finished by its id.
    for (const pool of leftTopics.size > 0 ? this.#pools.values() : []) {
      if (!pool.carriesAny(leftTopics) || !pool.blockedBy) continue;
      pool.blockedBy = undefined;
      freedPools.add(pool);
    }
    this.#serveAll(freedPools);
  }

  /** Rounds run in this order, so a pool that has only resting subscribers gets what the others leave. */
  #serveAll(pools: Iterable<SubscriberPool>): void {
    const nowMs = this.#ledger.clock.nowMs();
    const resting: SubscriberPool[] = [];
    for (const pool of pools) {
      if (pool.isResting(nowMs)) resting.push(pool);
      else this.#serve(pool);
    }
    for (const pool of resting) this.#serve(pool);
  }

  /** Queues a round right behind the transaction that makes new fires, so that both can share one sync. */
  #anticipate(changes: readonly Change<FireRecord>[]): void {
    const [made, returned] = [new Set<string>(), new Set<string>()];
    for (const { before, after } of changes) {
      if (after && isOfferable(after)) (before ? returned : made).add(after.topic);
    }
    // These are served once they are synced. Until then, a tick must not deal past them.
    this.#stock(returned);
    this.#serveAll(this.#stock(made));
  }

  /** Marks and returns the pools that carry any of the topics. */
  #stock(topics: ReadonlySet<string>): SubscriberPool[] {
    const pools = topics.size > 0 ? [...this.#pools.values()].filter((pool) => pool.carriesAny(topics)) : [];
    for (const pool of pools) Object.assign(pool, { stocked: true, blockedBy: undefined });
    return pools;
  }

  #serve(pool: SubscriberPool): void {
    if (this.#stopped || pool.round || !pool.stocked || !pool.canDeal(this.#ledger.clock.nowMs())) return;
    pool.round = this.#deal(pool).finally(() => {
      pool.round = undefined;
    });
    this.#track(pool.round.then(() => this.#serve(pool)));
  }

  /** A shared store runs transactions side by side, so pools that compete for fires are kept in order here. */
  #deal(pool: SubscriberPool): Promise<void> {
    if (!this.#ledger.store.sharing) return pool.deal(this.#ledger);
    const rivals = [...this.#pools.values()].filter((other) => other.round && other.sharesTopicWith(pool));
    return Promise.allSettled(rivals.map(({ round }) => round)).then(() => pool.deal(this.#ledger));
  }

  async #dismiss({ subscriber, pool }: Member): Promise<void> {
    // A round that is under way may still deal it fires.
    await pool.round?.catch(() => undefined);
    const unsent = new Set(subscriber.unsent.map((fire) => fire.id));
    const requests = Array.from(subscriber.held.keys(), (fireId) => ({ fireId }));
    await reviseFires(this.#ledger, requests, (fire, _, nowMs) => {
      if (fire.holder !== subscriber.id) return fire;
      if (unsent.has(fire.id)) return handBack(fire, 0, nowMs);
      // A stream that this server ends says nothing against the fire.
      return this.#stopped ? release(fire, "the server stopped", nowMs) : lose(fire, "its subscriber left", nowMs);
    });
    this.#members.delete(subscriber.id);
    this.#serve(pool);
  }

  /** Forgets the fires that the store no longer shows as held. One recount runs at a time. */
  #recount(subscribers: readonly Subscriber[]): Promise<void> {
    const recount = this.#recounting.then(async () => {
      const holding = subscribers.filter((subscriber) => subscriber.held.size > 0);
      if (holding.length === 0) return;
      const finishes = holding.map((subscriber) => subscriber.beginRecount());
      const stillHeld = await fireIdsHeldBy(holding, this.#ledger);
      for (const [index, finish] of finishes.entries()) finish(stillHeld[index] ?? new Set());
    });
    this.#recounting = recount.catch(() => undefined);
    return recount;
  }

  #track(task: Promise<void>): void {
    const tracked: Promise<void> = task.catch(this.#onError).finally(() => this.#tasks.delete(tracked));
    this.#tasks.add(tracked);
  }
}
