import { invalid, quote } from "../../core/errors.js";
import { checkId, checkLength, MAX_TOPICS } from "../../core/limits.js";
import { isTargetTopic, type TargetKind, targetTopic } from "../../core/targets.js";
import type { Dispatcher, SubscribeOptions } from "./delivery/dispatcher.js";
import { refuseIfUnfit } from "./delivery/pact-guard.js";
import type { Subscriber } from "./delivery/subscriber.js";
import { MarkSet, type StoredTarget, TARGET_SCOPE, targetIn, targetKey, targetMark } from "./marks.js";
import { type Declaration, declare, refusalOf } from "./rules/declare-target.js";
import type { Page, PageRequest } from "./store.js";
import type { Transactor } from "./transactor.js";

/** How often a replica notes in the store that a target still has its worker. */
const RENEW_MS = 60_000;

export interface TargetReport extends StoredTarget {
  readonly hasWorker: boolean;
}

/**
 * Keeps the kind of each target, as its workers declare it when they subscribe. It is stored, so that a kind's defaults
 * also hold while no worker is connected, and on every replica. rules/declare-target.ts says who is refused.
 */
export class Targets {
  readonly #transactor: Transactor;
  readonly #dispatcher: Dispatcher;
  /** Those that take the topic of any target. */
  readonly #subscribers = new Set<Subscriber>();
  #renewedAtMs = 0;

  constructor(transactor: Transactor, dispatcher: Dispatcher) {
    this.#transactor = transactor;
    this.#dispatcher = dispatcher;
  }

  /** Subscribes once the targets that it declares are stored. */
  async subscribe(options: SubscribeOptions, declared: readonly Declaration[] = []): Promise<Subscriber> {
    const targets = targetsByTopic(options.topics ?? [], declared);
    if (targets.size === 0) return this.#dispatcher.subscribe(options);
    this.#dispatcher.checkOptions(options);
    const targetKinds = await this.#store(targets);
    return this.#admit(this.#dispatcher.subscribe({ ...options, targetKinds }), targets);
  }

  /**
   * For a subscriber in this process, which has told the dispatcher the kinds of its targets itself. It must read no
   * fire until this has resolved.
   */
  async declare(subscriber: Subscriber, topics: readonly string[], declared: readonly Declaration[]): Promise<void> {
    const targets = targetsByTopic(topics, declared);
    if (targets.size === 0) return;
    await this.#store(targets);
    this.#admit(subscriber, targets);
  }

  /** By name. A worker on another replica counts while that replica renews its target. */
  async list(page: PageRequest): Promise<Page<TargetReport>> {
    const { store, clock } = this.#transactor;
    const marks = await store.listMarks(TARGET_SCOPE, page);
    const local = new Set(Array.from(this.#declared().values(), ({ name }) => name));
    const records = marks.records.map(targetIn).map((target) => {
      const isRenewed = store.sharing !== undefined && clock.nowMs() - target.seenAtMs < 2.5 * RENEW_MS;
      return { ...target, hasWorker: local.has(target.name) || isRenewed };
    });
    return { records, more: marks.more };
  }

  /** Those that are stored of the targets behind these topics. It takes no lock, so any caller may set it off. */
  async read(topics: readonly string[]): Promise<StoredTarget[]> {
    return (await this.#transactor.store.readMarks(topics.map(targetKey))).map(targetIn);
  }

  /** Notes that the targets of this process's workers are still served, if it is time to. */
  async renew(): Promise<void> {
    const nowMs = this.#transactor.clock.nowMs();
    if (Math.abs(nowMs - this.#renewedAtMs) < RENEW_MS) return;
    const declared = this.#declared();
    if (declared.size > 0) {
      await this.#transactor.commit(async (transaction, changes, seenAtMs) => {
        const marks = new MarkSet(await transaction.lockMarks(Array.from(declared.keys(), targetKey)));
        this.#refuseUnfit(marks);
        // Only a new worker changes a target, and one that has just been refused serves none.
        for (const [topic, declaration] of this.#declared()) {
          if (!declared.has(topic)) continue;
          const before = marks.get(targetKey(topic));
          const target = before ? { ...targetIn(before), seenAtMs } : declare(undefined, declaration, seenAtMs);
          changes.marks.push({ before, after: targetMark(target) });
        }
      });
    }
    this.#renewedAtMs = nowMs;
  }

  /** Stores what a new subscriber declares, or refuses it. Returns the kinds of its targets, as far as they are known. */
  async #store(targets: Subscriber["targets"]): Promise<Map<string, TargetKind>> {
    const { kinds, written } = await this.#transactor.commit(async (transaction, changes, nowMs) => {
      const marks = new MarkSet(await transaction.lockMarks(Array.from(targets.keys(), targetKey)));
      const [kinds, written] = [new Map<string, TargetKind>(), new MarkSet()];
      for (const [topic, declared] of targets) {
        const before = marks.get(targetKey(topic));
        const stored = before && targetIn(before);
        if (declared) {
          const after = targetMark(declare(stored, declared, nowMs));
          changes.marks.push({ before, after });
          written.add(after);
        } else {
          const refusal = refusalOf(stored, undefined);
          if (refusal) throw refusal;
        }
        const kind = (declared ?? stored)?.kind;
        if (kind) kinds.set(topic, kind);
      }
      return { kinds, written };
    });
    this.#refuseUnfit(written);
    return kinds;
  }

  #admit(subscriber: Subscriber, targets: Subscriber["targets"]): Subscriber {
    subscriber.targets = targets;
    this.#subscribers.add(subscriber);
    return subscriber;
  }

  #refuseUnfit(marks: MarkSet): void {
    for (const subscriber of this.#served()) refuseIfUnfit(subscriber, marks);
  }

  /** What this process's workers run, by topic. */
  #declared(): Map<string, Declaration> {
    const all = this.#served().flatMap(({ targets }) => [...targets]);
    return new Map(all.flatMap(([topic, declared]) => (declared ? [[topic, declared]] : [])));
  }

  #served(): Subscriber[] {
    for (const subscriber of this.#subscribers) {
      if (subscriber.closed || subscriber.isRefused) this.#subscribers.delete(subscriber);
    }
    return [...this.#subscribers];
  }
}

function targetsByTopic(topics: readonly string[], declared: readonly Declaration[]): Subscriber["targets"] {
  checkLength("targets", declared, MAX_TOPICS);
  const targets = new Map<string, Declaration | undefined>();
  for (const topic of topics) if (isTargetTopic(topic)) targets.set(topic, undefined);
  for (const [index, target] of declared.entries()) {
    const [field, topic] = [`targets[${index}].name`, targetTopic(target.name)];
    checkId(field, target.name);
    if (!targets.has(topic)) {
      throw invalid(`${field}: ${quote(target.name)} is not subscribed to; add ${quote(topic)} to topics`);
    }
    if (targets.get(topic)) throw invalid(`${field}: ${quote(target.name)} is listed twice; names must differ`);
    targets.set(topic, target);
  }
  return targets;
}
