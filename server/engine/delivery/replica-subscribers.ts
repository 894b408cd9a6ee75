import { randomUUID } from "node:crypto";
import { isTargetTopic } from "../../../core/targets.js";
import { SUBSCRIBERS_SCOPE } from "../marks.js";
import type { Queue } from "../store.js";
import type { Transactor } from "../transactor.js";
import type { Dispatcher } from "./dispatcher.js";

const RENEW_MS = 10_000;
/** For how long the subscribers of a replica that has died are still counted. */
const EXPIRY_MS = 30_000;
const REPLICAS_PER_PAGE = 100;

type Subscriptions = readonly { readonly queue: Pick<Queue, "topics">; readonly subscribers: number }[];

/** How many subscribers take each topic. */
export class SubscriberCounts {
  readonly #byName = new Map<string, number>();
  #ofAllTopics = 0;

  constructor(subscriptions: Subscriptions) {
    for (const { queue, subscribers } of subscriptions) {
      if (queue.topics.length === 0) this.#ofAllTopics += subscribers;
      for (const topic of queue.topics) this.#byName.set(topic, (this.#byName.get(topic) ?? 0) + subscribers);
    }
  }

  /** The topics that are subscribed to by name. */
  get named(): string[] {
    return [...this.#byName.keys()];
  }

  of(topic: string): number {
    return (isTargetTopic(topic) ? 0 : this.#ofAllTopics) + (this.#byName.get(topic) ?? 0);
  }
}

/** Counts subscribers across replicas. A replica that has any lists them in a mark, which expires unless renewed. */
export class ReplicaSubscribers {
  readonly #transactor: Transactor;
  readonly #dispatcher: Dispatcher;
  readonly #key = { scope: SUBSCRIBERS_SCOPE, name: randomUUID() };
  #stored = { value: "[]", atMs: 0 };

  constructor(transactor: Transactor, dispatcher: Dispatcher) {
    this.#transactor = transactor;
    this.#dispatcher = dispatcher;
  }

  async count(): Promise<SubscriberCounts> {
    const { store, clock } = this.#transactor;
    const all: Subscriptions[] = [this.#dispatcher.queues];
    for (let after: string | undefined, more = store.sharing !== undefined; more; ) {
      const page = await store.listMarks(SUBSCRIBERS_SCOPE, { limit: REPLICAS_PER_PAGE, after });
      for (const { name, value, expiresAtMs = 0 } of page.records) {
        if (name !== this.#key.name && expiresAtMs > clock.nowMs()) all.push(JSON.parse(value));
      }
      [after, more] = [page.records.at(-1)?.name, page.more];
    }
    return new SubscriberCounts(all.flat());
  }

  /** Stores this replica's subscribers if they have changed, or if it is time to. */
  async renew(): Promise<void> {
    const { store, clock } = this.#transactor;
    if (!store.sharing) return;
    const { queues } = this.#dispatcher;
    const value = JSON.stringify(
      queues.map(({ queue: { topics }, subscribers }) => ({ queue: { topics }, subscribers })),
    );
    const isFresh = queues.length === 0 || Math.abs(clock.nowMs() - this.#stored.atMs) < RENEW_MS;
    if (value === this.#stored.value && isFresh) return;
    this.#stored = await this.#transactor.commit(async (transaction, changes, nowMs) => {
      const [before] = await transaction.lockMarks([this.#key]);
      const after = queues.length > 0 ? { ...this.#key, value, expiresAtMs: nowMs + EXPIRY_MS } : undefined;
      if (before || after) changes.marks.push({ before, after });
      return { value, atMs: nowMs };
    });
  }
}
