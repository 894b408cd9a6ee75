import { crc32 } from "node:zlib";
import type { Session } from "../../../postgres/session.js";

/** Ids share this many locks, so no request can fill the server's lock table. Replicas must agree on it. */
const BUCKETS = 256;

/** The advisory locks of one schema. All last for a transaction. */
export class AdvisoryLocks {
  /** The first of the two integers that name each lock. */
  readonly space: number;
  /** Every transaction shares it, and a migration takes it alone. */
  readonly gate: string;
  readonly upkeep: string;
  /** A transaction that delivers shares it, and one that pauses or limits a topic takes it alone. */
  readonly topicControls: string;
  /** The rows of `pg_locks` for the transactions that are inside the gate. */
  readonly gateHolders: string;

  constructor(schema: string) {
    this.space = crc32(`tocsin:${schema}`) >>> 1;
    this.gate = `${this.space}, 0`;
    this.upkeep = `${this.space}, 1`;
    this.topicControls = `${this.space}, 2`;
    this.gateHolders = `
      SELECT pid, virtualtransaction FROM pg_locks
      WHERE locktype = 'advisory' AND classid = ${this.space} AND objid = 0 AND objsubid = 2
        AND mode = 'ShareLock' AND granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
  }

  /** Locks ids whether or not rows have them, in an order that all transactions share. */
  lock(session: Session, kind: "source" | "job", ids: readonly string[]): Promise<unknown> {
    const first = kind === "source" ? BUCKETS : 2 * BUCKETS;
    const buckets = [...new Set(ids.map((id) => first + (crc32(id) % BUCKETS)))].sort((a, b) => a - b);
    return session.rows("SELECT count(pg_advisory_xact_lock($1, bucket)) FROM unnest($2::integer[]) AS bucket", [
      this.space,
      buckets,
    ]);
  }
}
