import { TocsinError } from "../../../core/errors.js";
import {
  checkOptionalId,
  checkRange,
  checkSpan,
  checkTopics,
  MAX_ACK_TIMEOUT_MS,
  MAX_BATCH,
} from "../../../core/limits.js";
import type { TargetKind } from "../../../core/targets.js";
import type { FireRecord } from "../records.js";
import { reviseFires } from "../revise-fires.js";
import { handBack, lose, release } from "../rules/delivery.js";
import type { Change, Changes, Queue } from "../store.js";
import type { TopicLimit } from "../topic-limit.js";
import type { Transactor } from "../transactor.js";
import { loosenedBy } from "./allowances.js";
import { Subscriber, type SubscriberLimits } from "./subscriber.js";
import { SubscriberGroup } from "./subscriber-group.js";
import { lanesEnteredBy, topicsOf } from "./turns.js";

// How fires reach subscribers. The same code serves one process on LevelDB and many on PostgreSQL.
//
// The store is the queue: a waiting fire is a record there, and delivering it is a transaction that writes the
// subscriber's id and the attempt into that record. Only when this has been committed does the subscriber's stream get
// the fire. So memory holds nothing that a crash could lose, and two replicas cannot deliver the same attempt.
//
// The dispatcher's job is to start those transactions, the rounds of a `SubscriberGroup`, at the right moments. It
// starts one when a group may have a backlog and a subscriber with room, and it learns of both in two ways:
//
// - At once, from each commit of this process (`#follow`).
// - A little later, from `poll`, which asks the store. That covers what other replicas did, and commits that failed
//   here but reached the disk all the same. A delivery among those is not sent, and returns at its ack timeout.
//
// As a shortcut, a tick may assign the fires that it makes in its own transaction (`assignWithin`).

export interface SubscribeOptions {
  /** Default: all but those of targets. */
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
  /** That of its caller, who has checked the topics against it. It decides who may `drain` the stream. */
  readonly limit?: TopicLimit | undefined;
  /** The kinds of the targets among the topics, by topic. `Targets.subscribe` looks them up. */
  readonly targetKinds?: ReadonlyMap<string, TargetKind> | undefined;
}

export interface HeldFire {
  readonly fireId: string;
  readonly attempt: number;
}

/** Turns some of the new fires among these changes into delivered ones, but none of the `controlled` topics. */
export type Assigner = (fires: Change<FireRecord>[], nowMs: number, controlled: ReadonlySet<string>) => void;

/** With more groups than this, as with many targets, asking which topics have fires costs less than a round for each. */
const MAX_BLIND_ROUNDS = 8;

interface Subscription {
  readonly subscriber: Subscriber;
  readonly group: SubscriberGroup;
  readonly subscriptionId?: string | undefined;
  readonly limit?: TopicLimit | undefined;
}

/** Moves waiting fires to the subscribers of this process, and takes them back from those that leave. */
export class Dispatcher {
  readonly #transactor: Transactor;
  readonly #onError: (error: unknown) => void;
  /** By their queue, as JSON. */
  readonly #groups = new Map<string, SubscriberGroup>();
  /** By the subscriber's id, which is a fire's `holder`. One that has left stays until its fires are taken back. */
  readonly #subscriptions = new Map<string, Subscription>();
  /** Groups that are cooling down, and wait for the rounds of others to end. */
  readonly #deferred = new Set<SubscriberGroup>();
  /** The topics that rounds have found to have a `maxInFlight`, so that each of their acks may let a fire go. */
  readonly #capped = new Set<string>();
  readonly #tasks = new Set<Promise<void>>();
  #lastPoll: Promise<unknown> = Promise.resolve();
  /** The poll that waits for the last one to end. All who ask meanwhile share it. */
  #nextPoll: Promise<void> | undefined;
  /** How many failed commits the polls have made up for. */
  #polledFailures = 0;
  #stopped = false;
  /** Hears when `wakeTopics` should be called. */
  onWait: ((untilMs: number) => void) | undefined;

  constructor(transactor: Transactor, onError: (error: unknown) => void) {
    this.#transactor = transactor;
    this.#onError = onError;
    transactor.onCommit((changes) => this.#follow(changes));
    // From the moment a fire is on its way into a queue, a tick must not assign younger ones ahead of it.
    transactor.onDraft = ({ fires }) => this.#noteArrivals(fires);
  }

  /** The open subscriptions, by what they asked for. */
  get queues(): { queue: Queue; subscribers: number }[] {
    return Array.from(this.#groups.values(), ({ queue, subscribers }) => ({ queue, subscribers: subscribers.size }));
  }

  get holdsFires(): boolean {
    return [...this.#subscriptions.values()].some(({ subscriber }) => subscriber.held.size > 0);
  }

  /** The topics whose controls may allow more deliveries after this commit. */
  loosenedBy(changes: Changes): Set<string> {
    return loosenedBy(changes, this.#capped);
  }

  hasSubscriber(holder: string): boolean {
    return this.#subscriptions.has(holder);
  }

  mayDeliverDryRun(topic: string): boolean {
    return [...this.#groups.values()].some((group) => group.queue.dryRuns && group.takes(topic));
  }

  /** Throws if `subscribe` would refuse the options. Returns the limits, with their defaults. */
  checkOptions(options: SubscribeOptions): SubscriberLimits {
    const { topics = [], maxInFlight = 100, concurrency = 1, ackTimeoutMs = 30_000 } = options;
    checkOptionalId("subscriptionId", options.subscriptionId);
    checkTopics(topics);
    checkRange("maxInFlight", maxInFlight, 1, MAX_BATCH);
    checkRange("concurrency", concurrency, 1, MAX_BATCH);
    checkSpan("ackTimeout", ackTimeoutMs, 1, MAX_ACK_TIMEOUT_MS);
    return { maxInFlight, concurrency, ackTimeoutMs };
  }

  subscribe(options: SubscribeOptions): Subscriber {
    const limits = this.checkOptions(options);
    const { topics = [], dryRuns = false, subscriptionId, targetKinds } = options;
    if (this.#stopped) throw new TocsinError("unavailable", "the server is stopping; subscribe again shortly");
    const queue: Queue = { topics: [...new Set(topics)].sort(), dryRuns };
    const key = JSON.stringify(queue);
    const group = this.#groups.get(key) ?? new SubscriberGroup(queue);
    const subscriber: Subscriber = new Subscriber(limits, {
      onRoom: () => this.#startRound(group),
      onClose: () => {
        group.subscribers.delete(subscriber);
        if (group.subscribers.size === 0) this.#groups.delete(key);
        this.#track(this.#takeBack({ subscriber, group }));
      },
    });
    this.#groups.set(key, group);
    this.#subscriptions.set(subscriber.id, { subscriber, group, subscriptionId, limit: options.limit });
    group.subscribers.add(subscriber);
    if (targetKinds) group.targetKinds = targetKinds;
    this.#startRound(group);
    return subscriber;
  }

  /** Assigns the subscription no more fires, and returns those that it holds. Nothing if it is not open here. */
  async drain(subscriptionId: string, limit?: TopicLimit): Promise<HeldFire[] | undefined> {
    const named = [...this.#subscriptions.values()].filter(
      (candidate) => candidate.subscriptionId === subscriptionId && (!limit || limit.covers(candidate.limit)),
    );
    // A caller with fewer topics must not catch another's Drain by giving its own stream the same name.
    const isPeer = (candidate: Subscription) => candidate.limit?.covers(limit) ?? true;
    const { subscriber, group } = named.findLast(isPeer) ?? named.at(-1) ?? {};
    if (!subscriber || !group || subscriber.closed) return undefined;
    subscriber.draining = true;
    // A round that is under way may still assign it fires.
    await group.round?.catch(() => undefined);
    this.#startRound(group);
    // Other replicas may have taken acks of its fires, and the subscriber would wait for those to arrive.
    if (this.#transactor.store.sharing) await this.poll();
    return Array.from(subscriber.held, ([fireId, attempt]) => ({ fireId, attempt }));
  }

  /** Asks the store what the subscribers still hold, and looks into every queue. One poll runs at a time. */
  poll(): Promise<void> {
    this.#nextPoll ??= this.#lastPoll.then(() => {
      this.#nextPoll = undefined;
      return this.#poll();
    });
    this.#lastPoll = this.#nextPoll.catch(() => undefined);
    return this.#nextPoll;
  }

  /** Any queue may hold fires that this process has not heard of. */
  checkQueues(): void {
    if (this.#groups.size > MAX_BLIND_ROUNDS) this.#track(this.poll());
    else this.#search([...this.#groups.values()]);
  }

  /** Starts rounds for the topics whose rate allows more by now, and says when the next one's does. */
  wakeTopics(): number | undefined {
    const nowMs = this.#transactor.clock.nowMs();
    let nextAtMs = Number.POSITIVE_INFINITY;
    for (const group of this.#groups.values()) nextAtMs = Math.min(nextAtMs, group.wake(nowMs));
    this.#startRounds(this.#groups.values());
    return Number.isFinite(nextAtMs) ? nextAtMs : undefined;
  }

  /**
   * Lets a transaction assign the fires that it makes, which saves each of them a write. Only groups with nothing
   * older waiting take part, and the transaction counts as their round.
   */
  async assignWithin<T>(transact: (assign: Assigner) => Promise<T>): Promise<T> {
    // Wait for the rounds that are running, or under steady load no group would ever be idle at a tick. A group
    // that is behind will not be idle afterwards either, and its rounds must not delay the fires of others.
    await Promise.allSettled(
      Array.from(this.#groups.values(), (group) => (group.isBehind && group.mayHaveBacklog ? undefined : group.round)),
    );
    const nowMs = this.#transactor.clock.nowMs();
    const groups = [...this.#groups.values()].filter(
      (group) => !group.round && !group.mayHaveBacklog && !group.isCoolingDown(nowMs),
    );
    const result = transact((fires, atMs, controlled) => {
      // Between a failed commit and the next poll, fires may wait that no group knows of.
      if (this.#stopped || this.#transactor.failures !== this.#polledFailures) return;
      // A transaction that ran ahead of this one may have put older fires into a queue.
      for (const group of groups) if (!group.mayHaveBacklog) group.assignNew(fires, atMs, controlled);
    });
    const round = Promise.allSettled([result]).then(() => {
      for (const group of groups) group.round = undefined;
      this.#continueAfter(groups);
    });
    for (const group of groups) group.round = round;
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
    for (const { subscriber } of this.#subscriptions.values()) subscriber.close();
    await Promise.all([this.settled(), this.#lastPoll]);
  }

  /** Hands committed deliveries to their streams, and starts the rounds that the commit has made possible. */
  #follow(changes: Changes): void {
    const { fires } = changes;
    const loosened = this.loosenedBy(changes);
    if (fires.length === 0 && loosened.size === 0) return;
    const affected = new Set(this.#groupsOf(loosened));
    for (const group of affected) group.unblock(loosened);
    const nowMs = this.#transactor.clock.nowMs();
    for (const { before, after } of fires) {
      if (before?.holder === after?.holder) continue;
      if (after?.holder) this.#subscriptions.get(after.holder)?.subscriber.hold(after);
      const former = before?.holder && this.#subscriptions.get(before.holder);
      if (!former) continue;
      former.subscriber.release(before.id);
      former.subscriber.timedOutAtMs = after?.answered ? undefined : nowMs;
      affected.add(former.group);
    }
    const [entered, left] = [this.#noteArrivals(fires), this.#groupsOf(topicsOf(fires, "before"))];
    for (const group of left) group.noteChange();
    this.#startRounds(new Set([...affected, ...entered, ...left]));
  }

  /** Returns the groups into whose queues the changes put a fire. */
  #noteArrivals(fires: readonly Change<FireRecord>[]): SubscriberGroup[] {
    const lanes = this.#groups.size === 0 ? [] : lanesEnteredBy(fires);
    return lanes.length === 0 ? [] : [...this.#groups.values()].filter((group) => group.noteArrivals(lanes));
  }

  #search(groups: readonly SubscriberGroup[]): void {
    for (const group of groups) group.noteUnknown();
    this.#startRounds(groups);
  }

  #groupsOf(topics: ReadonlySet<string>): SubscriberGroup[] {
    return topics.size === 0 ? [] : [...this.#groups.values()].filter((group) => group.takesAny(topics));
  }

  #startRounds(groups: Iterable<SubscriberGroup>): void {
    for (const group of groups) this.#startRound(group);
  }

  /** Starts a round if one is of use, and the next when that has ended. */
  #startRound(group: SubscriberGroup): void {
    const nowMs = this.#transactor.clock.nowMs();
    if (this.#stopped || group.round || !group.needsRound(nowMs)) return;
    const rivals = [...this.#groups.values()].filter((other) => other !== group && other.competesWith(group));
    // A group that is cooling down gets only the fires that the others leave.
    const goesFirst = (rival: SubscriberGroup) =>
      !rival.isCoolingDown(nowMs) && (rival.round || rival.needsRound(nowMs));
    if (group.isCoolingDown(nowMs) && rivals.some(goesFirst)) {
      this.#deferred.add(group);
      this.#startRounds(rivals.filter(goesFirst));
      return;
    }
    // A store may run transactions side by side, so rounds that compete for fires are put in order here.
    const earlier = rivals.flatMap((rival) => rival.round ?? []);
    const run = () => group.runRound(this.#transactor, this.#capped).then((untilMs) => this.onWait?.(untilMs));
    group.round = (earlier.length === 0 ? run() : Promise.allSettled(earlier).then(run)).finally(() => {
      group.round = undefined;
    });
    this.#track(group.round.then(() => this.#continueAfter([group])));
  }

  /** For groups whose round has just ended. */
  #continueAfter(groups: readonly SubscriberGroup[]): void {
    const deferred = [...this.#deferred];
    this.#deferred.clear();
    this.#startRounds([...groups, ...deferred]);
  }

  /** Returns the fires of a subscriber that has left to their queues. */
  async #takeBack({ subscriber, group }: Subscription): Promise<void> {
    // A round that is under way may still assign it fires.
    await group.round?.catch(() => undefined);
    const unsent = new Set(subscriber.unsent.map((fire) => fire.id));
    const requests = Array.from(subscriber.held.keys(), (fireId) => ({ fireId }));
    await reviseFires(this.#transactor, requests, (fire, _, nowMs) => {
      if (fire.holder !== subscriber.id) return fire;
      if (unsent.has(fire.id)) return handBack(fire, 0, nowMs);
      // A stream that this server ends says nothing against the fire.
      return this.#stopped ? release(fire, "the server stopped", nowMs) : lose(fire, "its subscriber left", nowMs);
    });
    this.#subscriptions.delete(subscriber.id);
    this.#startRound(group);
  }

  async #poll(): Promise<void> {
    if (this.#stopped) return;
    const { failures, store } = this.#transactor;
    const subscriptions = [...this.#subscriptions.values()];
    // One of the commits that failed may have been a `#takeBack`.
    for (const subscription of failures === this.#polledFailures ? [] : subscriptions) {
      if (subscription.subscriber.closed) await this.#takeBack(subscription);
    }
    const holders = subscriptions.map(({ subscriber }) => subscriber).filter(({ held }) => held.size > 0);
    if (holders.length > 0) {
      const stillHeld = await store.readHeld(new Map(holders.map((holder) => [holder.id, holder.beginRecount()])));
      // Another replica may have timed them out. A frozen subscriber loses all its fires so, and one shows it.
      const samples = holders.map((holder) => holder.endRecount(stillHeld.get(holder.id) ?? [])[0]);
      const ids = samples.filter((id) => id !== undefined);
      for (const fire of ids.length > 0 ? await store.readFires(ids) : []) {
        const holder = holders[samples.indexOf(fire.id)] as Subscriber;
        if (fire.lostAttempts > 0 && !fire.answered) holder.timedOutAtMs = this.#transactor.clock.nowMs();
      }
    }
    // Otherwise this process has heard of every fire.
    const mayHaveMissed = store.sharing !== undefined || failures !== this.#polledFailures;
    const groups = mayHaveMissed ? await this.#groupsToSearch() : [];
    this.#polledFailures = failures;
    // Time alone can end the hold-up of a queue.
    for (const group of this.#groups.values()) group.noteChange();
    this.#search(groups);
    this.wakeTopics();
  }

  /** Those that may have waiting fires. One that subscribes meanwhile searches by itself. */
  async #groupsToSearch(): Promise<SubscriberGroup[]> {
    const groups = [...this.#groups.values()];
    if (groups.length <= MAX_BLIND_ROUNDS) return groups;
    const named = new Set(groups.flatMap(({ queue }) => queue.topics));
    const { fires, topics } = await this.#transactor.store.readCounts([...named]);
    const waiting = new Set(topics.filter((topic) => topic.waiting > 0).map(({ topic }) => topic));
    return groups.filter((group) => (group.queue.topics.length === 0 ? fires.waiting > 0 : group.takesAny(waiting)));
  }

  #track(task: Promise<void>): void {
    const tracked: Promise<void> = task.catch(this.#onError).finally(() => this.#tasks.delete(tracked));
    this.#tasks.add(tracked);
  }
}
