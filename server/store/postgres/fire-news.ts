import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Session } from "../../../postgres/session.js";
import type { FireRecord } from "../../engine/records.js";
import { decodeFire, encodeFire } from "../codec.js";
import type { Database } from "./database.js";

// While a replica has a row in `followers`, the others add each transaction's changed fires to `fire_news`.

const POLL_MS = 50;
const RENEW_MS = 5000;
const LEASE = "interval '30 seconds'";
/** Longer than a lease, so a follower whose lease holds has missed nothing. */
const KEPT_SECONDS = 90;
const MAX_UNREAD_BYTES = 64 * 1024 * 1024;

export const FORGET_OLD_NEWS = `
  DELETE FROM followers WHERE expires_at < now();
  DELETE FROM fire_news WHERE written_at < now() - interval '${KEPT_SECONDS} seconds'`;

/** The fires are locked by now, so `position` puts the changes of each in order. */
export function sendNews(session: Session, replica: string, fires: readonly FireRecord[]): Promise<unknown> {
  const lines = fires.map(encodeFire).join("\n");
  return session.rows("INSERT INTO fire_news (replica, records) VALUES ($1, $2)", [replica, lines]);
}

type NewsRow = [snapshot: string, isLeased: boolean, position: string | null, lines: string | null];

/** Reads the other replicas' news. Positions are not committed in order, so it goes by snapshots instead. */
export class Follower {
  readonly #id = randomUUID();
  readonly #database: Database;
  readonly #onFires: (fires: FireRecord[]) => void;
  readonly #onGap: (error: unknown) => void;
  /** When each position was reported, oldest first, since reads overlap. */
  readonly #reportedAtMs = new Map<string, number>();
  /** All that is visible in it has been reported. */
  #snapshot: string | undefined;
  #stopped = false;

  constructor(database: Database, onFires: (fires: FireRecord[]) => void, onGap: (error: unknown) => void) {
    this.#database = database;
    this.#onFires = onFires;
    this.#onGap = onGap;
  }

  async start(): Promise<void> {
    await this.#database.change(`INSERT INTO followers VALUES ($1, $2, now() + ${LEASE})`, [
      this.#id,
      this.#database.replica,
    ]);
    // Transactions that are under way have not seen that row, and write no news.
    const underWay = new Set(await this.#transactions());
    while ((await this.#transactions()).some((id) => underWay.has(id))) await sleep(5);
    const rows = await this.#database.read((session) => session.rows<[string]>("SELECT pg_current_snapshot()"));
    this.#snapshot = rows[0]?.[0];
    this.#poll().catch((error: unknown) => this.#fail(error));
  }

  /** Call it while holding fires that are about to change, so that their earlier changes are reported first. */
  async catchUp(session: Session): Promise<string | undefined> {
    if (this.#stopped || this.#snapshot === undefined) return undefined;
    const rows = await session.rows<NewsRow>(
      `SELECT pg_current_snapshot(), EXISTS (SELECT FROM followers WHERE id = $1 AND expires_at > now()), position,
        CASE WHEN sum(octet_length(records)) OVER () <= ${MAX_UNREAD_BYTES} THEN records END
      FROM (SELECT) AS always LEFT JOIN fire_news
        ON written_by >= pg_snapshot_xmin($2) AND NOT pg_visible_in_snapshot(written_by, $2) AND replica <> $3
      ORDER BY position`,
      [this.#id, this.#snapshot, this.#database.replica],
    );
    try {
      for (const row of rows) if (!this.#stopped) this.#report(row);
    } catch (error) {
      this.#fail(error);
    }
    return rows[0]?.[0];
  }

  stop(): void {
    if (this.#stopped) return;
    this.#stopped = true;
    // If this fails, the lease runs out.
    this.#database.change("DELETE FROM followers WHERE id = $1", [this.#id]).catch(() => undefined);
  }

  async #poll(): Promise<void> {
    for (let renewedAtMs = 0; !this.#stopped; await sleep(POLL_MS)) {
      this.#snapshot = await this.#database.read((session) => this.catchUp(session));
      if (performance.now() - renewedAtMs < RENEW_MS) continue;
      renewedAtMs = performance.now();
      await this.#database.change(
        `UPDATE followers SET expires_at = now() + ${LEASE} WHERE id = $1 AND expires_at > now()`,
        [this.#id],
      );
      for (const [position, atMs] of this.#reportedAtMs) {
        if (renewedAtMs - atMs > KEPT_SECONDS * 1000) this.#reportedAtMs.delete(position);
      }
    }
  }

  #report([, isLeased, position, lines]: NewsRow): void {
    if (!isLeased) throw new Error("the lease on the other replicas' news ran out");
    if (position === null || this.#reportedAtMs.has(position)) return;
    if (lines === null) throw new Error("the other replicas' news came faster than it was read");
    this.#reportedAtMs.set(position, performance.now());
    this.#onFires(lines.split("\n").map(decodeFire));
  }

  async #transactions(): Promise<string[]> {
    const { gateHolders } = this.#database.locks;
    const rows = await this.#database.read((session) => session.rows<[number, string]>(gateHolders));
    return rows.map(([, id]) => id);
  }

  #fail(error: unknown): void {
    if (this.#stopped) return;
    this.stop();
    this.#onGap(error);
  }
}
