import { TocsinError } from "../../core/errors.js";
import { parseSchedule } from "../../core/schedule/index.js";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";

/** Steps both ways. Being a `ManualClock`, it keeps the engine off real timers. */
export class SteppingClock extends ManualClock {
  constructor(startMs) {
    super(startMs);
    this.atMs = startMs;
  }

  nowMs() {
    return this.atMs;
  }
}

function ignore() {}

/** Each resolves with what the model's method of that name returns. */
const CALLS = {
  async arm({ deadlines }, { bundles, topic }) {
    const { outcomes, movedCounts, removedCounts, withdrawnCounts } = await deadlines.arm({ bundles, topic });
    return { outcomes, movedCounts, removedCounts, withdrawnCounts };
  },
  cancel: ({ deadlines }, { source, claimIds, withdraw }) => deadlines.cancel({ source, claimIds, withdraw }),
  put: async ({ jobs }, { id, definition, expectedRevision }) =>
    (await jobs.put({ id, ...definition, schedule: scheduleOf(definition.schedule) }, { expectedRevision })).action,
  pause: ({ jobs }, { id }) => jobs.pause(id).then(ignore),
  resume: ({ jobs }, { id }) => jobs.resume(id).then(ignore),
  delete: ({ jobs }, { id }) => jobs.delete(id).then(ignore),
  run: async ({ jobRuns }, { id, requestId }) => (await jobRuns.run(id, requestId)).id,
  backfill: ({ jobRuns }, { id, startAtMs, endAtMs }) =>
    jobRuns.backfill({ id, startAtMs, endAtMs }).then(
      ({ count }) => count,
      (error) => (error.code === "invalid_argument" ? error.code : Promise.reject(error)),
    ),
  cancelBackfill: async ({ jobRuns }, { id }) => (await jobRuns.cancelBatch(id)).state,
  pauseTopic: ({ topics }, { topic }) => topics.pause(topic),
  resumeTopic: ({ topics }, { topic }) => topics.resume(topic),
  limitTopic: ({ topics }, { topic, maxInFlight, rate }) => topics.limit(topic, { maxInFlight, rate }),
  ack: ({ fires }, { acks }) => fires.ack(acks),
  extend: ({ fires }, { fireId, attempt, ackTimeoutMs }) => fires.extend([{ fireId, attempt }], ackTimeoutMs),
  recover: async ({ fires }, { fireId, resultJson }) => (await fires.recover(fireId, resultJson)).state,
  recoverMany: async ({ fires }, call, history) => history.note("recovered", await fires.recoverMany(call)),
};

function scheduleOf({ atMs, intervalMs, anchorMs, minuteStep }) {
  if (minuteStep) return parseSchedule(`*/${minuteStep} * * * *`);
  return parseSchedule(atMs ? { at: { time: atMs } } : { every: { interval: intervalMs, anchor: anchorMs } });
}

/** One life of a process: the real engine, and the clients that are connected to it. */
export class Sidecar {
  /** By the name that the client chose. */
  streams = new Map();
  /** Anything that went wrong other than the store being unavailable. */
  errors = [];
  #world;
  #number;
  #waitingPuts = [];

  /** `world` is what outlives a process: disk, clock, history, settings, deliveries. `number` names the replica. */
  constructor(world, number) {
    this.#world = world;
    this.#number = number;
  }

  async start(store, fireIdTag) {
    const { clock, settings, history } = this.#world;
    // The model accounts for every transaction, and knows nothing of the charts.
    this.engine = await Engine.start({
      store,
      clock,
      ...settings,
      fireIdTag,
      countsActivity: false,
      onError: this.#onError,
    });
    history.recordAssignmentsWithin(this.engine.dispatcher);
    history.recordPuts(this.engine.jobs, this.#waitingPuts);
  }

  async perform(action) {
    await (action.part ? this.#call(action) : this[action.name](action))?.catch(this.#onError);
  }

  async stop() {
    this.#world.history.note("stop", { replica: this.#number });
    for (const { subscriber } of this.streams.values()) {
      this.#world.history.note("become", { id: subscriber.id, state: "closed" });
    }
    await this.engine.close();
  }

  isReading = (id) => [...this.streams.values()].some((stream) => stream.subscriber.id === id && !stream.isStalled);

  stepClock({ byMs }) {
    this.#world.clock.atMs += byMs;
  }

  tick({ maxBatch }) {
    return this.engine.tick({ maxBatch });
  }

  /** The tick of a real clock's alarm. It leaves timeouts, retention and failed writes to the other `tick`. */
  tickAndAssign({ maxBatch }) {
    return this.engine.tickAndAssign(maxBatch);
  }

  poll() {
    return this.engine.dispatcher.poll();
  }

  subscribe({ stream: name, options }) {
    this.leave({ stream: name });
    const subscriber = this.engine.dispatcher.subscribe({ ...options, subscriptionId: name });
    this.#world.history.note("subscribe", { id: subscriber.id, replica: this.#number, ...options });
    this.streams.set(name, { subscriber, isStalled: false });
    this.#read(this.streams.get(name)).catch(this.#onError);
  }

  leave({ stream: name }) {
    const subscriber = this.streams.get(name)?.subscriber;
    if (!this.streams.delete(name)) return;
    this.#world.history.note("become", { id: subscriber.id, state: "closed" });
    subscriber.close();
  }

  drain({ stream: name }) {
    if (!this.streams.has(name)) return;
    this.#world.history.note("become", { id: this.streams.get(name).subscriber.id, state: "draining" });
    return this.engine.drains.drain(name);
  }

  stall({ stream: name, isStalled }) {
    const stream = this.streams.get(name);
    if (stream) stream.isStalled = isStalled;
    if (!isStalled) stream?.readOn?.();
  }

  async #call(call) {
    if (call.name === "put") this.#waitingPuts.push(call);
    try {
      call.answer = await this.#world.history.attribute(call, () =>
        CALLS[call.name](this.engine, call, this.#world.history),
      );
    } catch (error) {
      if (!["not_found", "aborted", "failed_precondition"].includes(error.code)) throw error;
      call.answer = error.code;
    }
  }

  async #read(stream) {
    const { history, deliveries } = this.#world;
    for (let fires = await stream.subscriber.next(); fires; fires = await stream.subscriber.next()) {
      history.note("read", { id: stream.subscriber.id, fires });
      for (const { id, attempt, handBacks } of fires) deliveries.push({ fireId: id, attempt, handBacks });
      if (!stream.isStalled) continue;
      await new Promise((resolve) => {
        stream.readOn = resolve;
      });
    }
  }

  #onError = (error) => {
    const isExpected = error instanceof TocsinError && error.code === "unavailable" && this.#world.disk.struck;
    if (!isExpected) this.errors.push(error);
  };
}
