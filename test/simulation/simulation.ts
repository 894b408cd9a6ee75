import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { JOBS, MAX_ATOMIC_ACKS, randomSettings, randomStep } from "./actions.js";
import { Cluster } from "./cluster.js";
import { compare, hasArmInProgress, storedLines } from "./compare.js";
import { Disk } from "./disk.js";
import { History } from "./history.js";
import { isUnfinished } from "./model/fires.js";
import { Model } from "./model/model.js";
import { microtasks, Random } from "./random.js";
import { SteppingClock } from "./sidecar.js";

/** Many short runs keep the state small, and so each step cheap and each failure short to read. */
export const STEPS_PER_SEED = 125;
const START_MS = Date.UTC(2030, 0, 1, 0, 55);
const MAX_CLOSING_ROUNDS = 10;

/** One seed's run: takes random steps, and checks the engine against the model after each. */
export class Simulation {
  disk = new Disk();
  clock = new SteppingClock(START_MS);
  history = new History(this.clock);
  /** All that subscribers have been sent. */
  deliveries = [];
  /** Each step, with its answers, what the engine did and what the store then held. */
  trace = [];
  #random;
  /** How many sidecars have been started. */
  startCount = 0;
  #cluster;
  #stored = { writes: -1 };
  /** A write has failed or another replica has written, and the poll that makes up for it is still to come. */
  #isBehind = false;

  constructor(seed) {
    this.#random = new Random(seed);
    this.settings = randomSettings(this.#random);
    // Every second seed has replicas.
    this.replicaCount = [1, 2, 1, 3][seed % 4];
    // In the other seeds a skipped fire stays so until it is pruned.
    this.hasConclusiveAcks = seed % 8 >= 5;
    // Every third seed has these together, on any number of replicas. Those of catching-seeds.json lie below.
    const hasAll = seed > 1010 && seed % 3 === 0;
    this.hasBackfills = hasAll || (seed >= 1000 && [0, 3].includes(seed % 4));
    this.hasBulkRecovery = hasAll || (seed >= 1000 && [0, 2].includes(seed % 4));
    this.hasTopicControls = hasAll || (seed >= 1000 && seed % 4 <= 1);
    // Nearly every arm is then staged, switched and applied a claim at a time.
    this.hasLargeArms = seed > 1010 && [0, 3].includes(seed % 5);
    if (this.hasLargeArms) this.settings.smallArmWeight = 2;
    this.model = new Model(this.settings, this.replicaCount > 1);
  }

  /** Each function of a `script` gives one step, in place of the random ones. */
  async run(script = Array(STEPS_PER_SEED).fill(() => randomStep(this.#random, this))) {
    const end = this.hasLargeArms ? this.history.expectLargeArms() : undefined;
    try {
      await this.#boot();
      for (const nextStep of script) await this.#step(nextStep(this));
      await this.#finishEverything();
      await this.#cluster.stop();
    } finally {
      end?.();
    }
  }

  async #step(step) {
    this.trace.push({ nowMs: this.clock.nowMs(), ...step, events: [] });
    await (step.restart ? this.#restart(step) : this.#act(step));
    await this.#check();
    if (this.replicaCount === 1 && step.actions?.length === 1 && step.actions[0].name === "tick" && !step.fault) {
      const ahead = this.model.jobs.aheadOfClock(this.clock.nowMs());
      assert(ahead.length === 0, `${ahead} should have been planned again for a clock that was set back`);
    }
  }

  async #act({ actions, latency = 0, fault, hintDelay, polls }) {
    const cluster = this.#cluster;
    this.disk.latency = latency;
    this.disk.plan(fault);
    cluster.hintDelay = hintDelay;
    const performed = actions.map(async (action) => {
      await microtasks(action.delay ?? 0);
      await cluster.sidecars[action.replica ?? 0].perform(action);
    });
    await Promise.race([Promise.all(performed).then(() => cluster.rest()), this.disk.crashed]);
    const { struck } = this.disk;
    if (struck === "crash") await setImmediate();
    for (const { errors } of cluster.sidecars) assert.ifError(errors[0]);
    if (struck === "crash") return this.#restart({ restart: "kill" });
    await cluster.healed();
    if (this.replicaCount === 1) {
      this.#isBehind = struck === "failure" || (this.#isBehind && !actions.some(({ name }) => name === "tick"));
    } else if (polls) {
      await this.#pollUntilQuiet();
    } else {
      // With no fault and no hint lost, the replicas need no poll.
      this.#isBehind ||= struck === "failure" || hintDelay === undefined;
    }
  }

  async #pollUntilQuiet() {
    // The history must see how far a failed write got before anything else is written.
    await this.#check({ isRunning: false });
    this.disk.plan(undefined);
    for (let writes = -1; writes !== this.disk.writes; await this.#cluster.rest()) {
      writes = this.disk.writes;
      for (const sidecar of this.#cluster.sidecars) await sidecar.poll();
    }
    this.#isBehind = false;
  }

  /** Of one replica, or else of the whole machine. */
  async #restart({ restart, fault, replica }) {
    this.disk.plan(undefined);
    this.#cluster.hintDelay = undefined;
    if (replica === undefined) {
      if (restart === "stop") await this.#cluster.stop();
      return this.#boot(fault);
    }
    if (restart === "stop") await this.#cluster.sidecars[replica].stop();
    this.history.note("die", { replica });
    await this.#cluster.start(replica);
    await this.#pollUntilQuiet();
  }

  async #boot(fault) {
    this.disk.plan(undefined);
    this.#cluster = await Cluster.open(this);
    await this.#check({ isRunning: false });
    this.model.subscribers.die({});
    this.disk.plan(fault);
    for (let replica = 0; replica < this.replicaCount && !this.disk.struck; replica++) {
      await Promise.race([this.#cluster.start(replica), this.disk.crashed]);
    }
    if (this.disk.struck) await this.#boot();
    this.#isBehind = false;
  }

  async #check({ isRunning = true } = {}) {
    const { store, isReading } = this.#cluster;
    const traced = this.trace.at(-1) ?? { events: [] };
    const entries = await this.history.take(store);
    for (const entry of entries) {
      traced.events.push(entry);
      this.model.follow(entry);
    }
    const { writes, unsyncedWrites } = this.disk;
    assert(unsyncedWrites === 0, "accepted means durable: a write was not synced");
    const isWritten = writes !== this.#stored.writes;
    if (isWritten) this.#stored = { writes, lines: await storedLines(store, this.hasBackfills ? JOBS : []) };
    traced.stored = this.#stored.lines;
    const isAmidArm = this.hasLargeArms && (await hasArmInProgress(store));
    if (isWritten || entries.length > 0) compare(this.#stored.lines, this.model, isAmidArm);
    if (isRunning && !this.#isBehind) this.model.subscribers.checkServed(isReading);
  }

  /** With the faults over and one sound subscriber, every deadline must fire and every fire must finish. */
  async #finishEverything() {
    const { deadlines, jobs, fires } = this.model;
    const act = (...actions) => this.#step({ actions, polls: true });
    await act(
      ...[...jobs.byId.keys()].map((id) => ({ name: "pause", part: "jobs", id })),
      ...[...this.model.backfills.byId.keys()].map((id) => ({ name: "cancelBackfill", part: "backfills", id })),
      ...[...(this.hasTopicControls ? this.model.topics.byName.keys() : [])].flatMap((topic) => [
        { name: "resumeTopic", part: "topics", topic },
        { name: "limitTopic", part: "topics", topic, rate: { count: 0 } },
      ]),
      ...this.#cluster.sidecars.flatMap(({ streams }, replica) =>
        Array.from(streams.keys(), (stream) => ({ name: "leave", stream, replica })),
      ),
      {
        name: "subscribe",
        stream: "last",
        options: { topics: [], maxInFlight: 1000, concurrency: 1000, ackTimeoutMs: 86_400_000 },
      },
    );
    // Retried fires that stand in their job's line start one at a time, and so need a round each.
    const maxRounds = MAX_CLOSING_ROUNDS + fires.where(isUnfinished).length;
    for (let round = 0; deadlines.pending.size > 0 || fires.where(isUnfinished).length > 0; round++) {
      assert(round < maxRounds, "at least once: some deadlines or fires never finish");
      await act({ name: "stepClock", byMs: 600_000 }, { name: "tick", maxBatch: 100 });
      // Suspects come one at a time.
      while (this.deliveries.length > 0)
        await act({ name: "ack", part: "fires", acks: this.deliveries.splice(0, MAX_ATOMIC_ACKS) });
    }
  }
}
