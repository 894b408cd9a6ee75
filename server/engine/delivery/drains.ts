import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { quote, TocsinError } from "../../../core/errors.js";
import { checkId } from "../../../core/limits.js";
import { DRAIN_SCOPE } from "../marks.js";
import type { Mark, MarkKey } from "../records.js";
import type { Sharing } from "../store.js";
import { TopicLimit } from "../topic-limit.js";
import type { Transactor } from "../transactor.js";
import type { Dispatcher, HeldFire } from "./dispatcher.js";

// A load balancer can send a Drain to a replica that does not hold its stream. That replica stores the request as a mark
// and tells the others. The one that holds the stream drains it and writes its fires into the mark, where the first reads
// them. Each replica with subscribers also looks for requests when it polls, so a lost hint only delays the answer.

/** Several polls of the other replicas, and well within the 5 s that a closing client waits. */
const ANSWER_WAIT_MS = 2500;
const ANSWER_CHECK_MS = 25;
/** For the mark of a replica that dies while it waits. */
const EXPIRY_MS = 30_000;
const REQUESTS_PER_PAGE = 100;

/** The value of a mark. */
interface DrainRequest {
  readonly subscriptionId: string;
  /** The topics that its caller's token is limited to. */
  readonly patterns?: readonly string[] | undefined;
  /** The answer. */
  readonly fires?: HeldFire[];
}

/** Drains a subscription, whichever replica holds its stream. */
export class Drains {
  readonly #transactor: Transactor;
  readonly #dispatcher: Dispatcher;
  readonly #answering = new Set<Promise<void>>();

  constructor(transactor: Transactor, dispatcher: Dispatcher) {
    this.#transactor = transactor;
    this.#dispatcher = dispatcher;
  }

  /** Has the subscription assigned no more fires, and returns those that it holds. */
  async drain(subscriptionId: string, limit?: TopicLimit): Promise<HeldFire[]> {
    checkId("subscriptionId", subscriptionId);
    const { sharing } = this.#transactor.store;
    const fires =
      (await this.#dispatcher.drain(subscriptionId, limit)) ??
      (sharing && (await this.#ask(sharing, { subscriptionId, patterns: limit?.patterns })));
    if (fires) return fires;
    const lack = sharing ? "no replica has an" : "this server has no";
    throw new TocsinError("not_found", `subscriptionId: ${lack} open stream ${quote(subscriptionId)}`);
  }

  /** Answers the other replicas' requests for this one's streams. */
  answer(): Promise<void> {
    const answering = this.#answerAll().finally(() => this.#answering.delete(answering));
    this.#answering.add(answering);
    return answering;
  }

  /** Resolves when the answers under way no longer need the store. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#answering);
  }

  async #answerAll(): Promise<void> {
    const { store } = this.#transactor;
    if (!store.sharing || this.#dispatcher.queues.length === 0) return;
    for (let after: string | undefined, more = true; more; ) {
      const page = await store.listMarks(DRAIN_SCOPE, { limit: REQUESTS_PER_PAGE, after });
      await Promise.all(page.records.map((mark) => this.#answerOne(mark)));
      [after, more] = [page.records.at(-1)?.name, page.more];
    }
  }

  async #answerOne(mark: Mark): Promise<void> {
    const request = JSON.parse(mark.value) as DrainRequest;
    if (request.fires) return;
    const limit = request.patterns && new TopicLimit(request.patterns);
    const fires = await this.#dispatcher.drain(request.subscriptionId, limit);
    if (fires) await this.#change(mark, (before) => ({ ...before, value: JSON.stringify({ ...request, fires }) }));
  }

  /** Nothing if no replica answers. */
  async #ask(sharing: Sharing, request: DrainRequest): Promise<HeldFire[] | undefined> {
    const { store } = this.#transactor;
    const key = { scope: DRAIN_SCOPE, name: randomUUID() };
    await this.#transactor.commit(async (_, changes, nowMs) => {
      changes.marks.push({ after: { ...key, value: JSON.stringify(request), expiresAtMs: nowMs + EXPIRY_MS } });
    });
    sharing.announce("drain");
    let fires: HeldFire[] | undefined;
    for (const endMs = performance.now() + ANSWER_WAIT_MS; !fires && performance.now() < endMs; ) {
      await sleep(ANSWER_CHECK_MS);
      const [mark] = await store.readMarks([key]);
      fires = mark && (JSON.parse(mark.value) as DrainRequest).fires;
    }
    // A mark that stays behind expires, so a failure here need not cost the caller its answer.
    await this.#change(key, () => undefined).catch(() => undefined);
    return fires;
  }

  /** Leaves a mark that has gone as it is. */
  #change(key: MarkKey, change: (before: Mark) => Mark | undefined): Promise<void> {
    return this.#transactor.commit(async (transaction, changes) => {
      for (const before of await transaction.lockMarks([key])) changes.marks.push({ before, after: change(before) });
    });
  }
}
