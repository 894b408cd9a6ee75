import { invalid, quote } from "../../core/errors.js";
import { checkId, checkLength, MAX_TOPICS } from "../../core/limits.js";
import { type DeclaredTarget, isTargetTopic, kindsByTopic, type TargetKind, targetTopic } from "../../core/targets.js";
import type { Dispatcher, SubscribeOptions } from "./delivery/dispatcher.js";
import type { Subscriber } from "./delivery/subscriber.js";
import { MarkSet, type StoredTarget, TARGET_SCOPE, targetIn, targetKey, targetMark } from "./marks.js";
import type { Page, PageRequest } from "./store.js";
import type { Transactor } from "./transactor.js";

/** How often a replica notes in the store that a target still has its worker. */
const RENEW_MS = 60_000;

export interface TargetReport extends StoredTarget {
  readonly hasWorker: boolean;
}

/**
 * Keeps the kind of each target, as its workers declare it when they subscribe. It is stored, so that a kind's defaults
 * also hold while no worker is connected, and on every replica.
 */
export class Targets {
  readonly #transactor: Transactor;
  readonly #dispatcher: Dispatcher;
  readonly #workers = new Map<Subscriber, readonly DeclaredTarget[]>();
  #renewedAtMs = 0;

  constructor(transactor: Transactor, dispatcher: Dispatcher) {
    this.#transactor = transactor;
    this.#dispatcher = dispatcher;
  }

  /** Subscribes once the targets that it declares are stored. */
  async subscribe(options: SubscribeOptions, declared: readonly DeclaredTarget[] = []): Promise<Subscriber> {
    const { topics = [] } = options;
    checkLength("targets", declared, MAX_TOPICS);
    for (const [index, { name }] of declared.entries()) {
      checkId(`targets[${index}].name`, name);
      if (topics.includes(targetTopic(name))) continue;
      throw invalid(
        `targets[${index}].name: ${quote(name)} is not subscribed to; add ${quote(targetTopic(name))} to topics`,
      );
    }
    if (!topics.some(isTargetTopic)) return this.#dispatcher.subscribe(options);
    this.#dispatcher.checkOptions(options);
    const targetKinds = await this.#store(declared, topics.filter(isTargetTopic));
    const subscriber = this.#dispatcher.subscribe({ ...options, targetKinds });
    this.#forgetClosed();
    if (declared.length > 0) this.#workers.set(subscriber, declared);
    return subscriber;
  }

  /** For a subscriber in this process, which has told the dispatcher the kinds of its targets itself. */
  async declare(subscriber: Subscriber, declared: readonly DeclaredTarget[]): Promise<void> {
    await this.#store(declared, []);
    this.#workers.set(subscriber, declared);
  }

  /** By name. A worker on another replica counts while that replica renews its target. */
  async list(page: PageRequest): Promise<Page<TargetReport>> {
    const { store, clock } = this.#transactor;
    const marks = await store.listMarks(TARGET_SCOPE, page);
    const local = new Set(this.#declared().map(({ name }) => name));
    const records = marks.records.map(targetIn).map((target) => {
      const isRenewed = store.sharing !== undefined && clock.nowMs() - target.seenAtMs < 2.5 * RENEW_MS;
      return { ...target, hasWorker: local.has(target.name) || isRenewed };
    });
    return { records, more: marks.more };
  }

  /** Notes that the targets of this process's workers are still served, if it is time to. */
  async renew(): Promise<void> {
    const nowMs = this.#transactor.clock.nowMs();
    if (Math.abs(nowMs - this.#renewedAtMs) < RENEW_MS) return;
    const declared = this.#declared();
    if (declared.length > 0) await this.#store(declared, [], false);
    this.#renewedAtMs = nowMs;
  }

  /** Returns the kinds of the topics' targets, as far as they are known. Only a new worker changes a kind. */
  #store(declared: readonly DeclaredTarget[], topics: string[], mayChange = true): Promise<Map<string, TargetKind>> {
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const kinds = kindsByTopic(declared);
      const all = [...new Set([...topics, ...kinds.keys()])];
      const marks = new MarkSet(await transaction.lockMarks(all.map(targetKey)));
      for (const topic of all) {
        const before = marks.get(targetKey(topic));
        const stored = before && targetIn(before);
        const kind = (mayChange ? kinds.get(topic) : stored?.kind) ?? kinds.get(topic);
        if (kind) changes.marks.push({ before, after: targetMark(topic, kind, nowMs) });
        if (!kind && stored) kinds.set(topic, stored.kind);
      }
      return kinds;
    });
  }

  #declared(): DeclaredTarget[] {
    this.#forgetClosed();
    return [...this.#workers.values()].flat();
  }

  #forgetClosed(): void {
    for (const subscriber of this.#workers.keys()) if (subscriber.closed) this.#workers.delete(subscriber);
  }
}
