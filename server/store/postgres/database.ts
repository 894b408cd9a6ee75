import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { TocsinError } from "../../../core/errors.js";
import type { Logger } from "../../../core/logger.js";
import { Connections } from "../../../postgres/connections.js";
import { type Location, refusal } from "../../../postgres/location.js";
import { DatabaseFailure, type Session, StandbyFailure } from "../../../postgres/session.js";
import { FORMAT_VERSION, newerFormat } from "../formats.js";
import { AdvisoryLocks } from "./advisory-locks.js";
import { addToCounts } from "./counts.js";
import { DatabaseClock } from "./database-clock.js";
import { Health } from "./health.js";
import { RowsMoved } from "./locked-rows.js";
import { migrate } from "./migrate.js";
import { longestStandbyWaitMs, STANDBY_IS_DOWN } from "./standby.js";
import { moveUnreadable, UnreadableRows } from "./unreadable.js";

const MAX_CONFLICTS = 10;
const CONFLICT_PAUSE_MS = 5;

/** Runs transactions: their settings, their retries, and what their failures mean. */
export class Database {
  readonly replica = randomUUID();
  readonly clock = new DatabaseClock();
  readonly location: Location;
  readonly locks: AdvisoryLocks;
  readonly connections: Connections;
  readonly patienceMs: number;
  readonly #logger: Logger;
  readonly #health: Health;
  readonly #settings: string;
  readonly #running = new Set<Promise<unknown>>();
  #closed = false;

  constructor(location: Location, logger: Logger, patienceMs: number) {
    this.location = location;
    this.patienceMs = patienceMs;
    this.locks = new AdvisoryLocks(location.schema);
    this.connections = new Connections(location, patienceMs);
    this.#logger = logger;
    this.#health = new Health(() => this.#probe(), logger);
    // All are local to the transaction, as a pooler needs. Every statement is written for an index, while a
    // queue's statistics are always out of date: so the planner is left no other way.
    this.#settings = `SELECT
      set_config('search_path', '"${location.schema}"', true),
      set_config('statement_timeout', '${2 * patienceMs}', true),
      set_config('idle_in_transaction_session_timeout', '${patienceMs}', true),
      set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true),
      set_config('enable_seqscan', 'off', true),
      set_config('enable_bitmapscan', 'off', true),
      set_config('enable_sort', 'off', true),
      set_config('max_parallel_workers_per_gather', '0', true),
      set_config('jit', 'off', true)`;
  }

  get writable(): boolean {
    return !this.#closed && !this.#health.outage;
  }

  /** Migrates, and proves that the store can be written. */
  async open(): Promise<void> {
    try {
      await this.#checkStandby();
      await migrate(this.connections, this.location, this.locks, this.patienceMs);
      await this.#probe();
    } catch (error) {
      const cause = await this.#causeOf(error);
      await this.close();
      if (!(cause instanceof DatabaseFailure)) throw cause;
      if (cause instanceof StandbyFailure) throw refusal(this.location, `cannot be opened: ${cause.message}`);
      const remedy = "Check that it is running, and the URL, the password and the role's rights.";
      throw refusal(this.location, `cannot be opened (${cause.message}). ${remedy}`);
    }
  }

  /** Begins an outage if commits are stuck, which is sooner than they time out. */
  async watchStandby(): Promise<void> {
    await this.#checkStandby().catch((error: unknown) => {
      throw error instanceof DatabaseFailure ? this.#health.fail(error) : error;
    });
  }

  /**
   * `work` ends by sending COMMIT, so that it shares a round trip with the writes. `isFollowed` says whether
   * another replica wants to hear of changes to fires.
   */
  write<T>(work: (session: Session, isFollowed: boolean) => Promise<T>): Promise<T> {
    const { outage } = this.#health;
    if (outage) return Promise.reject(outage);
    return this.#run(() => this.connections.lendToWrite(async (session) => work(session, await this.#begin(session))));
  }

  /** A transaction of one statement. */
  async change<Row extends unknown[]>(text: string, values: unknown[] = []): Promise<Row[]> {
    const [rows] = await this.write((session) =>
      Promise.all([session.rows<Row>(text, values), session.rows("COMMIT")]),
    );
    return rows;
  }

  /** One round trip, so `ask` must send its statements before it first waits. */
  read<T>(ask: (session: Session) => Promise<T>): Promise<T> {
    return this.#run(() =>
      this.connections.lend(async (session) => {
        const begun = this.beginReading(session, "READ COMMITTED");
        return (await Promise.all([begun, ask(session), session.rows("COMMIT")]))[1];
      }),
    );
  }

  beginReading(session: Session, isolation: "READ COMMITTED" | "REPEATABLE READ"): Promise<unknown> {
    return session.rows(`BEGIN ISOLATION LEVEL ${isolation} READ ONLY; ${this.#settings}`);
  }

  async setAside(unreadable: UnreadableRows): Promise<void> {
    const moved = await this.write(async (session) => {
      const moved = await moveUnreadable(session, unreadable);
      await session.rows("COMMIT");
      return moved;
    });
    for (const fields of moved) this.#logger.error(fields, "Set aside a record that cannot be read");
  }

  /** Waits for the transactions that have begun. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    this.#health.stop();
    await Promise.allSettled(this.#running);
    this.connections.close();
  }

  checkOpen(): void {
    if (this.#closed) throw new TocsinError("unavailable", "the store is closed");
  }

  async #begin(session: Session): Promise<boolean> {
    const send = <Row extends unknown[]>(text: string, ...values: unknown[]) =>
      session.rows<Row>(text, values, this.patienceMs);
    session.startPreparing();
    const [, , [[nowMs, version, isFollowed, backendPid] = [0, 0, false, 0]]] = await Promise.all([
      send("BEGIN ISOLATION LEVEL READ COMMITTED"),
      // No plan of a write depends on its values, so one is made for all, pooler or not.
      send(
        `${this.#settings}, set_config('plan_cache_mode', $1, true), pg_advisory_xact_lock_shared(${this.locks.gate})`,
        "force_generic_plan",
      ),
      send<[number, number, boolean, number]>(
        `SELECT extract(epoch FROM clock_timestamp())::float8 * 1000,
          (SELECT max(version) FROM tocsin_migrations),
          EXISTS (SELECT FROM followers WHERE replica <> $1),
          pg_backend_pid()`,
        this.replica,
      ),
    ]);
    if (version > FORMAT_VERSION) throw new DatabaseFailure(new Error(`it ${newerFormat(version)}`));
    this.clock.set(nowMs);
    session.noteBackend(backendPid);
    return isFollowed;
  }

  /** Fails if a commit has waited too long for a standby. Otherwise frees the places of the writes that have ended. */
  async #checkStandby(): Promise<void> {
    const askedAtMs = performance.now();
    const waitedMs = await this.connections.lend((session) => longestStandbyWaitMs(session, this.locks));
    if (waitedMs > this.patienceMs) throw new StandbyFailure(STANDBY_IS_DOWN);
    this.connections.reclaim(askedAtMs - waitedMs);
  }

  /** A commit that waits for a standby shows only as a timeout. */
  async #causeOf(error: unknown): Promise<unknown> {
    if (!(error instanceof DatabaseFailure && error.isTimeout)) return error;
    const found = await this.#checkStandby().catch((found: unknown) => found);
    return found instanceof StandbyFailure ? found : error;
  }

  async #probe(): Promise<void> {
    await this.#checkStandby();
    if (!this.connections.canWrite) throw new DatabaseFailure(new Error("earlier commits are still under way"));
    await this.connections.lendToWrite(async (session) => {
      await this.#begin(session);
      await Promise.all([addToCounts(session, [{ name: "jobs", topic: "", amount: 0 }]), session.rows("COMMIT")]);
    });
  }

  async #run<T>(attempt: () => Promise<T>): Promise<T> {
    this.checkOpen();
    const running = this.#retry(attempt);
    this.#running.add(running);
    try {
      return await running;
    } finally {
      this.#running.delete(running);
    }
  }

  async #retry<T>(attempt: () => Promise<T>): Promise<T> {
    for (let conflicts = 0; ; ) {
      try {
        return await attempt();
      } catch (error) {
        if (error instanceof RowsMoved) continue;
        if (error instanceof UnreadableRows) await this.setAside(error);
        else if (!(error instanceof DatabaseFailure)) throw error;
        else if (!error.isConflict) throw error.isAboutData ? error : this.#health.fail(error);
        else if (++conflicts < MAX_CONFLICTS) await sleep(Math.random() * CONFLICT_PAUSE_MS * conflicts);
        else throw new TocsinError("unavailable", `the write kept meeting others (${error.message}); try again`);
      }
    }
  }
}
