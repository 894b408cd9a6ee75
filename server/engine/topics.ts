import { invalid } from "../../core/errors.js";
import { checkId, checkRange, checkSpan, MAX_DELAY_MS, MAX_INT32 } from "../../core/limits.js";
import type { ReplicaSubscribers } from "./delivery/replica-subscribers.js";
import { controlsIn, TOPIC_SCOPE, topicKey, topicMark } from "./marks.js";
import { limit, pause, type Rate, resume, type TopicControls, type TopicLimits } from "./rules/topic-controls.js";
import type { Page, PageRequest, Store, TopicBacklog } from "./store.js";
import type { Transactor } from "./transactor.js";

const CONTROLS_PER_PAGE = 1000;

export interface TopicDescription extends TopicBacklog {
  /** On all replicas. */
  readonly subscribers: number;
  readonly paused: boolean;
  readonly pausedAtMs: number | undefined;
  readonly maxInFlight: number | undefined;
  readonly rate: Rate | undefined;
}

/** What operators see of topics and set on them. delivery/allowances.ts makes each delivery keep to what is set. */
export class Topics {
  readonly #transactor: Transactor;
  readonly #subscribers: ReplicaSubscribers;

  constructor(transactor: Transactor, subscribers: ReplicaSubscribers) {
    this.#transactor = transactor;
    this.#subscribers = subscribers;
  }

  /** Once this has resolved, no replica commits another delivery of the topic. */
  pause(topic: string): Promise<void> {
    return this.#control(topic, pause);
  }

  resume(topic: string): Promise<void> {
    return this.#control(topic, resume);
  }

  async limit(topic: string, limits: TopicLimits): Promise<void> {
    const { maxInFlight, rate } = limits;
    if (maxInFlight === undefined && !rate) throw invalid("maxInFlight, rate: both are missing; give one at least");
    checkRange("maxInFlight", maxInFlight ?? 0, 0, MAX_INT32);
    checkRange("rate.count", rate?.count ?? 0, 0, MAX_INT32);
    if (rate?.count) checkSpan("rate.per", rate.perMs, 1, MAX_DELAY_MS);
    await this.#control(topic, (controls) => limit(controls, limits));
  }

  /** A topic needs no creating, so any name has a description. */
  async describe(topic: string): Promise<TopicDescription> {
    return (await this.describeAll([topic]))[0] as TopicDescription;
  }

  /** In the order of the names. */
  async describeAll(topics: readonly string[]): Promise<TopicDescription[]> {
    const { store } = this.#transactor;
    const [backlogs, marks, subscribers] = await Promise.all([
      store.readTopics(topics),
      store.readMarks(topics.map(topicKey)),
      this.#subscribers.count(),
    ]);
    const controls = new Map(marks.map((mark) => [mark.name, controlsIn(mark)]));
    return backlogs.map((backlog) => {
      const { pausedAtMs, maxInFlight, rate } = controls.get(backlog.topic) ?? {};
      const paused = pausedAtMs !== undefined;
      return { ...backlog, subscribers: subscribers.of(backlog.topic), paused, pausedAtMs, maxInFlight, rate };
    });
  }

  /** The topics that have unfinished or failed fires, a pause or a limit, or a subscriber that names them. By name. */
  async listNames(page: PageRequest): Promise<Page<string>> {
    const { store } = this.#transactor;
    const [withFires, marks, subscribers] = await Promise.all([
      store.listTopics(page),
      store.listMarks(TOPIC_SCOPE, page),
      this.#subscribers.count(),
    ]);
    const stored = [withFires, { records: marks.records.map(({ name }) => name), more: marks.more }];
    // Past the end of a list that was cut short, the merged one would have gaps.
    const ends = stored.flatMap(({ records, more }) => (more ? records.slice(-1) : []));
    const names = [...new Set([...stored.flatMap(({ records }) => records), ...subscribers.named])]
      .filter((name) => compareNames(name, page.after ?? "") > 0 && ends.every((end) => compareNames(name, end) <= 0))
      .sort(compareNames);
    return { records: names.slice(0, page.limit), more: ends.length > 0 || names.length > page.limit };
  }

  async #control(topic: string, rule: (controls: TopicControls, nowMs: number) => TopicControls): Promise<void> {
    checkId("topic", topic);
    await this.#transactor.commit(async (transaction, changes, nowMs) => {
      await transaction.lockTopicControls();
      const [before] = await transaction.lockMarks([topicKey(topic)]);
      const after = topicMark(topic, rule(before ? controlsIn(before) : {}, nowMs));
      if (before?.value !== after?.value) changes.marks.push({ before, after });
    });
  }
}

export async function readPausedTopics(store: Store): Promise<string[]> {
  const paused: string[] = [];
  for (let after: string | undefined, more = true; more; ) {
    const page = await store.listMarks(TOPIC_SCOPE, { limit: CONTROLS_PER_PAGE, after });
    for (const mark of page.records) if (controlsIn(mark).pausedAtMs !== undefined) paused.push(mark.name);
    [after, more] = [page.records.at(-1)?.name, page.more];
  }
  return paused;
}

/** The stores' order, which is that of code points. */
function compareNames(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}
