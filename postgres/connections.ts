import type pg from "pg";
import { Connector, hangUp } from "./connector.js";
import type { Location } from "./location.js";
import { DatabaseFailure, Session } from "./session.js";

// The pool counts the server's backends, and not its own sockets. A write that failed may have left its backend
// waiting for a standby, so it keeps its place until `reclaim` learns otherwise. Writes cannot take the last place,
// which leaves one for reads, and for finding that out.

const POOL_SIZE = 10;
const MAX_WRITES = POOL_SIZE - 1;
const ignore = (): void => undefined;

/** Every connection of one store. */
export class Connections {
  readonly #connector: Connector;
  readonly #patienceMs: number;
  readonly #places = new Semaphore(POOL_SIZE);
  readonly #writes = new Semaphore(MAX_WRITES);
  /** The most recently used comes last, and is lent first, so that a surplus times out. */
  #idle: { readonly client: pg.Client; readonly timer: NodeJS.Timeout }[] = [];
  /** When each write failed that still has its place, by `performance.now()`, oldest first. */
  readonly #abandonedAtMs: number[] = [];

  constructor(location: Location, patienceMs: number) {
    this.#patienceMs = patienceMs;
    this.#connector = new Connector(location, patienceMs);
  }

  /** False while failed writes have all the places for writes. */
  get canWrite(): boolean {
    return this.#abandonedAtMs.length < MAX_WRITES;
  }

  /** Lends a pooled connection. If `use` fails, its transaction is rolled back. */
  lend<T>(use: (session: Session) => Promise<T>): Promise<T> {
    return this.#lend(use, false);
  }

  /** The same, for a transaction whose commit may wait for a standby. */
  lendToWrite<T>(use: (session: Session) => Promise<T>): Promise<T> {
    return this.#lend(use, true);
  }

  /** Frees the places of the writes that failed before `timeMs`, given that no commit waits which is that old. */
  reclaim(timeMs: number): void {
    while ((this.#abandonedAtMs[0] ?? timeMs) < timeMs) {
      this.#abandonedAtMs.shift();
      this.#places.release();
      this.#writes.release();
    }
  }

  /** A connection outside the pool, for long use. End it with `hangUp`. */
  dedicated(): Promise<pg.Client> {
    return this.#connector.connect();
  }

  /** It gives up on a statement only after the server should have. */
  sessionOn(client: pg.ClientBase, timeoutMs = this.#patienceMs * 2.5): Session {
    return new Session(client, timeoutMs);
  }

  /** For when nothing is lent any more. */
  close(): void {
    for (const { client } of this.#idle) this.#retire(client);
    this.#connector.close();
  }

  async #lend<T>(use: (session: Session) => Promise<T>, isWrite: boolean): Promise<T> {
    const deadlineMs = performance.now() + this.#patienceMs;
    let isAbandoned = false;
    if (isWrite) await this.#writes.acquire(deadlineMs);
    try {
      await this.#places.acquire(deadlineMs);
      try {
        return await this.#use(this.#takeIdle() ?? (await this.#connector.connect()), use, () => {
          isAbandoned = isWrite;
        });
      } finally {
        if (isAbandoned) this.#abandonedAtMs.push(performance.now());
        else this.#places.release();
      }
    } finally {
      if (isWrite && !isAbandoned) this.#writes.release();
    }
  }

  async #use<T>(client: pg.Client, use: (session: Session) => Promise<T>, onHangUp: () => void): Promise<T> {
    const session = this.sessionOn(client);
    let isSound = true;
    try {
      return await use(session);
    } catch (error) {
      isSound = !(error instanceof DatabaseFailure) || error.isConflict || error.isAboutData;
      if (isSound) isSound = await session.rows("ROLLBACK", [], this.#patienceMs).then(Boolean, () => false);
      throw error;
    } finally {
      if (isSound) this.#idle.push({ client, timer: setTimeout(() => this.#retire(client), this.#patienceMs).unref() });
      else {
        hangUp(client);
        onHangUp();
      }
    }
  }

  #takeIdle(): pg.Client | undefined {
    for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) {
      clearTimeout(idle.timer);
      if (idle.client.connection.stream.writable) return idle.client;
    }
    return undefined;
  }

  #retire(client: pg.Client): void {
    clearTimeout(this.#idle.find((idle) => idle.client === client)?.timer);
    this.#idle = this.#idle.filter((idle) => idle.client !== client);
    client.end().catch(ignore);
  }
}

/** Serves those who wait in the order of their coming. */
class Semaphore {
  readonly #waiting = new Set<() => void>();
  #free: number;

  constructor(size: number) {
    this.#free = size;
  }

  async acquire(deadlineMs: number): Promise<void> {
    if (this.#free > 0) {
      this.#free--;
      return;
    }
    await new Promise<void>((resolve, reject) => {
      const admit = () => {
        clearTimeout(timer);
        resolve();
      };
      const giveUp = () => {
        this.#waiting.delete(admit);
        reject(new DatabaseFailure(new Error("no connection came free in time")));
      };
      const timer = setTimeout(giveUp, Math.max(0, deadlineMs - performance.now()));
      this.#waiting.add(admit);
    });
  }

  release(): void {
    const [admit] = this.#waiting;
    if (admit) {
      this.#waiting.delete(admit);
      admit();
    } else this.#free++;
  }
}
