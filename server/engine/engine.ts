import { callHook } from "../../core/call-hook.js";
import { TocsinError } from "../../core/errors.js";
import { checkRange, MAX_BATCH, MAX_CLAIMS_PER_SMALL_ARM } from "../../core/limits.js";
import { type Logger, silentLogger } from "../../core/logger.js";
import { Alarm } from "./alarm.js";
import { Alerts, recordFailures } from "./alerts/alerts.js";
import { Arming } from "./arming/arming.js";
import { type Clock, systemClock } from "./clock.js";
import { Deadlines } from "./deadlines.js";
import { Dispatcher } from "./delivery/dispatcher.js";
import { Drains } from "./delivery/drains.js";
import { FireWatchers } from "./delivery/fire-watchers.js";
import { exchangeHints } from "./delivery/hints.js";
import { ReplicaSubscribers } from "./delivery/replica-subscribers.js";
import { FireIds } from "./fire-ids.js";
import { Fires } from "./fires.js";
import { Auditor, type AuditRecord } from "./jobs/audit.js";
import { moveHistories } from "./jobs/history-mover.js";
import { JobHistories } from "./jobs/job-histories.js";
import { JobRuns } from "./jobs/job-runs.js";
import { Jobs } from "./jobs/jobs.js";
import { Recounter } from "./jobs/recounter.js";
import { Replanner } from "./jobs/replanner.js";
import { Simulator } from "./jobs/simulator.js";
import { ManualClock } from "./manual-clock.js";
import { UNFINISHED_RESTORE } from "./marks.js";
import { Activity } from "./overview/activity.js";
import { Timeline } from "./overview/timeline.js";
import { Pruner } from "./pruner.js";
import type { FireRecord } from "./records.js";
import { releaseAbandonedFires, wakeFires } from "./revise-fires.js";
import { type Settings, type SettingsInput, withDefaults } from "./settings.js";
import type { Changes, Store } from "./store.js";
import { Targets } from "./targets.js";
import { earliestDueAtMs, Ticker, type TickReport } from "./ticker.js";
import { Topics } from "./topics.js";
import { Transactor } from "./transactor.js";

/** How late a replica may learn of work when hints get lost. */
const REPLICA_POLL_MS = 250;
/** Beside a backlog, a timer can wait for two full ticks. Twice as many would make a burst no faster. */
const TIMERS_PER_TICK = 512;

export interface EngineOptions extends SettingsInput {
  /** The engine closes it, also when it fails to start. */
  readonly store: Store;
  /** Default: a shared store's, else the system's. On a `ManualClock` nothing fires between calls of `tick`. */
  readonly clock?: Clock | undefined;
  /** Ten hexadecimal digits that tell the ids of its fires from those of any other process. Default: random ones. */
  readonly fireIdTag?: string | undefined;
  /** Hears of a clock that was set back, and of new zone rules. Default: nobody. */
  readonly logger?: Logger | undefined;
  /** Hears of failures in the background, which the engine retries by itself. */
  readonly onError: (error: unknown) => void;
  /** Hears of every change once it is synced, from the first on. It must not throw. */
  readonly onCommit?: ((changes: Changes) => void) | undefined;
  /** Hears of each change to a job and each finished fire of one, once it is synced. */
  readonly onAudit?: ((record: AuditRecord) => void) | undefined;
  /** Whether to keep the counts behind the charts, which takes transactions of its own. Default: true. */
  readonly countsActivity?: boolean | undefined;
  /** The most claims that one transaction arms, so that a test can reach large Arms. Default: 2,000. */
  readonly smallArmWeight?: number | undefined;
  /** Runs before anything can fire, to withdraw deadlines that became void while no engine ran. */
  readonly beforeTicking?: ((engine: Engine) => Promise<void>) | undefined;
}

/**
 * The scheduler. Its parts answer the calls, each through the one transactor. What time does by itself is a handful
 * of tasks, such as ticking, ending timeouts and pruning. On a real clock each has an alarm that runs it when the
 * store next has work for it; on a manual clock `tick` runs them all in turn.
 */
export class Engine {
  readonly transactor: Transactor;
  readonly settings: Settings;
  readonly arming: Arming;
  readonly deadlines: Deadlines;
  readonly fires: Fires;
  readonly jobs: Jobs;
  readonly jobRuns: JobRuns;
  readonly jobHistories: JobHistories;
  readonly simulator: Simulator;
  readonly dispatcher: Dispatcher;
  readonly drains: Drains;
  readonly targets: Targets;
  readonly subscribers: ReplicaSubscribers;
  readonly topics: Topics;
  readonly watchers: FireWatchers;
  readonly timeline: Timeline;
  readonly activity: Activity;
  readonly #ticker: Ticker;
  readonly #recounter: Recounter;
  readonly #pruner: Pruner;
  readonly #replanner: Replanner;
  readonly #alerts: Alerts | undefined;
  readonly #auditor: Auditor | undefined;
  readonly #onError: (error: unknown) => void;
  #alarms: Alarm[] = [];

  static async start(options: EngineOptions): Promise<Engine> {
    const transactor = new Transactor(options.store, options.clock ?? options.store.sharing?.clock ?? systemClock);
    if (options.onCommit) transactor.onCommit(options.onCommit);
    const { onAudit, onError } = options;
    const auditor = onAudit && new Auditor((record) => callHook(onAudit, record, onError));
    if (auditor) transactor.onCommit((changes) => auditor.report(changes, transactor.clock.nowMs()));
    transactor.lastStep = options.alerts && recordFailures(options.alerts);
    const activity = new Activity(transactor);
    if (options.countsActivity !== false) transactor.onCommit(({ fires }) => activity.count(fires));
    let engine: Engine | undefined;
    try {
      await refuseUnfinishedRestore(options.store);
      // In a shared store they may belong to a live replica, so there they wait for their ack timeout.
      if (!options.store.sharing) await releaseAbandonedFires(transactor);
      const newest = await options.store.listFires({}, { limit: 1 });
      engine = new Engine(transactor, activity, auditor, newest.records[0], options);
      await engine.jobs.recover();
      // On a real clock this runs beside the first ticks, so that a start takes no longer with more jobs.
      if (transactor.clock instanceof ManualClock) await engine.#replanner.check();
      await options.beforeTicking?.(engine);
    } catch (error) {
      await (engine ?? options.store).close();
      throw error;
    }
    if (!(transactor.clock instanceof ManualClock)) engine.#alarms = engine.#setAlarms(options.onError);
    return engine;
  }

  private constructor(
    transactor: Transactor,
    activity: Activity,
    auditor: Auditor | undefined,
    newestFire: FireRecord | undefined,
    options: EngineOptions,
  ) {
    const fireIds = new FireIds(newestFire?.id, options.fireIdTag);
    this.transactor = transactor;
    this.arming = new Arming(transactor, options.smallArmWeight ?? MAX_CLAIMS_PER_SMALL_ARM);
    this.deadlines = new Deadlines(transactor, this.arming);
    this.fires = new Fires(transactor);
    this.dispatcher = new Dispatcher(transactor, options.onError);
    this.drains = new Drains(transactor, this.dispatcher);
    const { sharing } = options.store;
    if (sharing) exchangeHints(sharing, transactor, this.dispatcher, this.drains, options.onError);
    this.targets = new Targets(transactor, this.dispatcher);
    this.subscribers = new ReplicaSubscribers(transactor, this.dispatcher);
    this.topics = new Topics(transactor, this.subscribers);
    this.watchers = new FireWatchers(transactor);
    this.timeline = new Timeline(transactor);
    this.activity = activity;
    this.#auditor = auditor;
    this.#onError = options.onError;
    const settings = withDefaults(options);
    this.settings = settings;
    this.jobs = new Jobs(transactor, fireIds, settings);
    this.jobRuns = new JobRuns(transactor, this.jobs, fireIds, settings);
    this.jobHistories = new JobHistories(transactor, this.jobs, this.topics);
    this.simulator = new Simulator({
      transactor,
      jobs: this.jobs,
      fireIds,
      settings,
      dispatcher: this.dispatcher,
      watchers: this.watchers,
    });
    this.#ticker = new Ticker(transactor, this.arming.large, fireIds, settings);
    this.#alerts = settings.alerts && new Alerts(transactor, fireIds, settings.alerts);
    this.#recounter = new Recounter(transactor);
    this.#pruner = new Pruner(transactor, settings);
    this.#replanner = new Replanner(transactor, options.logger ?? silentLogger, newestFire?.firedAtMs);
  }

  /** One tick, after the timeouts, backoffs and retention that are due. `nowMs` moves a manual clock first. */
  async tick({
    nowMs,
    maxBatch = 100,
  }: {
    nowMs?: number | undefined;
    maxBatch?: number | undefined;
  }): Promise<TickReport> {
    checkRange("maxBatch", maxBatch, 1, MAX_BATCH);
    const { clock } = this.transactor;
    if (!(clock instanceof ManualClock)) {
      if (nowMs === undefined) return this.#ticker.tick(maxBatch);
      const message = "now: this server runs on the real clock; leave it out, or start with --manual-clock";
      throw new TocsinError("failed_precondition", message);
    }
    if (nowMs !== undefined) clock.set(nowMs);
    await this.arming.large.finishAny();
    await this.jobs.recover();
    await this.#replanner.check();
    const wakeAtMs = await this.#catchUp(() => wakeFires(this.transactor));
    await this.#catchUp(() => this.#pruner.prune());
    await this.#catchUp(() => moveHistories(this.transactor));
    await this.#recounter.check();
    if (this.activity.isWriteDue) await this.activity.write();
    const alertAtMs = this.#alerts && earliest(await this.#alerts.checkFailures(), await this.#alerts.checkWaiting());
    await this.dispatcher.poll();
    // A delivery locks its fires' jobs, and a tick passes over what is locked.
    await this.dispatcher.settled();
    const allowedAtMs = this.dispatcher.wakeTopics();
    const report = await this.#ticker.tick(maxBatch);
    return { ...report, nextAtMs: earliest(report.nextAtMs, earliest(wakeAtMs, earliest(alertAtMs, allowedAtMs))) };
  }

  /** The engine's own tick on a real clock, which delivers new fires in the same write. */
  async tickAndAssign(maxBatch: number): Promise<TickReport> {
    await this.#ticker.prepare();
    return this.dispatcher.assignWithin((assign) => this.#ticker.tick(maxBatch, assign));
  }

  /** Stops making and delivering fires, and waits up to `graceMs` for the acks of those that are held. */
  async drain(graceMs: number): Promise<void> {
    this.dispatcher.stopDelivering();
    this.#replanner.stop();
    await Promise.all(this.#alarms.map((alarm) => alarm.stop()));
    await this.dispatcher.settled();
    if (graceMs <= 0 || !this.dispatcher.holdsFires) return;
    await new Promise<void>((resolve) => {
      const finish = () => {
        clearTimeout(timeout);
        stopListening();
        resolve();
      };
      const timeout = setTimeout(finish, graceMs);
      const stopListening = this.transactor.onCommit(() => this.dispatcher.holdsFires || finish());
    });
  }

  /** Ends every stream, and takes back the fires that are still held. */
  async endStreams(): Promise<void> {
    await this.drain(0);
    await this.dispatcher.close();
    await this.drains.settled();
    this.watchers.close();
    // If this fails, the other replicas count the closed streams until their mark expires.
    await this.subscribers.renew().catch(() => undefined);
  }

  async close(): Promise<void> {
    await this.endStreams();
    // A store that cannot be written costs the charts their last seconds, and must still be closed.
    if (this.activity.hasUnwritten && this.transactor.store.writable) await this.activity.write().catch(this.#onError);
    await this.transactor.store.close().finally(() => this.#auditor?.flush());
  }

  async #catchUp(step: () => Promise<number | undefined>): Promise<number | undefined> {
    for (;;) {
      const nextAtMs = await step();
      if (nextAtMs === undefined || nextAtMs > this.transactor.clock.nowMs()) return nextAtMs;
    }
  }

  #setAlarms(onError: (error: unknown) => void): Alarm[] {
    const { transactor } = this;
    const alarm = (task: () => Promise<number | undefined>) => new Alarm(transactor.clock, task, onError);
    const ticks = alarm(async () => (await this.tickAndAssign(TIMERS_PER_TICK)).nextAtMs);
    const wakes = alarm(() => wakeFires(transactor));
    transactor.onCommit((changes) => {
      ticks.wakeBy(earliestDueAtMs(changes));
      wakes.wakeBy(earliestWakeAtMs(changes));
    });
    const rates = alarm(async () => this.dispatcher.wakeTopics());
    this.dispatcher.onWait = (untilMs) => rates.wakeBy(untilMs);
    const prunes = alarm(() => this.#pruner.prune());
    const { sharing } = transactor.store;
    const polls = alarm(() => this.dispatcher.poll().then(() => sharing && transactor.clock.nowMs() + REPLICA_POLL_MS));
    const drains = alarm(() => this.drains.answer().then(() => sharing && transactor.clock.nowMs() + REPLICA_POLL_MS));
    const recounts = alarm(() => this.#recounter.check().then(() => undefined));
    const replans = alarm(() => this.#replanner.check().then(() => undefined));
    const arms = alarm(() => this.arming.large.resume());
    const moves = alarm(() => this.jobs.recover().then(() => moveHistories(transactor)));
    const renewals = alarm(() => Promise.all([this.targets.renew(), this.subscribers.renew()]).then(() => undefined));
    const tallies = alarm(async () => void (this.activity.isWriteDue && (await this.activity.write())));
    const alerts = this.#alerts?.tasks().map(alarm) ?? [];
    return [ticks, wakes, rates, prunes, polls, drains, recounts, replans, arms, moves, renewals, tallies, ...alerts];
  }
}

async function refuseUnfinishedRestore(store: Store): Promise<void> {
  const { records } = await store.listMarks(UNFINISHED_RESTORE.scope, { limit: 1 });
  if (records.length === 0) return;
  const remedy = 'wait for "tocsin restore" to end or, if it was stopped, run it again';
  throw new TocsinError("failed_precondition", `the store holds only part of a backup; ${remedy}`);
}

function earliest(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);
}

function earliestWakeAtMs({ fires }: Changes): number {
  let atMs = Number.POSITIVE_INFINITY;
  for (const { after } of fires) atMs = Math.min(atMs, after?.wakeAtMs ?? atMs);
  return atMs;
}
