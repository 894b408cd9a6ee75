import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { hangUp } from "../../../postgres/connector.js";
import { isPooled } from "../../../postgres/session.js";
import { HINTS, type Hint } from "../../engine/store.js";
import type { Database } from "./database.js";

const ANNOUNCE_PAUSE_MS = 10;
const RECONNECT_PAUSE_MS = 1000;

/**
 * Hints over NOTIFY, on a connection of their own: inside a transaction, NOTIFY makes all commits queue for
 * one lock. Nothing depends on them, so every failure is ignored.
 */
export class Hints {
  readonly #database: Database;
  readonly #channel: string;
  readonly #listeners: ((hint: Hint) => void)[] = [];
  readonly #unsent = new Set<Hint>();
  readonly #stopped = new AbortController();
  #client: pg.Client | undefined;
  #sending = false;

  constructor(database: Database) {
    this.#database = database;
    this.#channel = `tocsin_${database.locks.space}`;
    void this.#stayConnected();
  }

  onHint(listener: (hint: Hint) => void): void {
    this.#listeners.push(listener);
  }

  announce(hint: Hint): void {
    this.#unsent.add(hint);
    if (!this.#sending) void this.#send();
  }

  stop(): void {
    this.#stopped.abort();
    this.#client?.end().catch(() => undefined);
  }

  async #send(): Promise<void> {
    this.#sending = true;
    while (this.#client && this.#unsent.size > 0 && !this.#stopped.signal.aborted) {
      const payload = [this.#database.replica, ...this.#unsent].join(" ");
      this.#unsent.clear();
      // A hint is stored nowhere, so its commit has no reason to wait for a standby.
      await this.#run(this.#client, `SET LOCAL synchronous_commit = off; NOTIFY ${this.#channel}, '${payload}'`);
      await this.#pause(ANNOUNCE_PAUSE_MS);
    }
    this.#sending = false;
  }

  async #stayConnected(): Promise<void> {
    while (!this.#stopped.signal.aborted) {
      const client = await this.#database.connections.dedicated().catch(() => undefined);
      if (client) {
        const ended = new Promise((resolve) => client.once("end", resolve));
        client.on("notification", ({ payload = "" }) => this.#hear(payload));
        this.#client = client;
        // Behind a pooler, LISTEN would stay on a server connection that is lent to other clients, hints and all.
        const [backend] = await this.#run<[number]>(client, "SELECT pg_backend_pid()");
        if (!isPooled(client, backend?.[0])) await this.#run(client, `LISTEN ${this.#channel}`);
        await ended;
        this.#client = undefined;
      }
      await this.#pause(RECONNECT_PAUSE_MS);
    }
  }

  #hear(payload: string): void {
    const [replica, ...hints] = payload.split(" ");
    if (replica === this.#database.replica) return;
    for (const hint of HINTS) if (hints.includes(hint)) for (const listener of this.#listeners) listener(hint);
  }

  #run<Row extends unknown[]>(client: pg.Client, text: string): Promise<Row[]> {
    const session = this.#database.connections.sessionOn(client);
    return session.rows<Row>(text).catch(() => {
      hangUp(client);
      return [];
    });
  }

  #pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.#stopped.signal }).catch(() => undefined);
  }
}
