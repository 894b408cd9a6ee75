import pg from "pg";
import { TocsinError } from "../core/errors.js";

/** The server or the connection failed, as opposed to the work that was using it. */
export class DatabaseFailure extends Error {
  /** Absent unless the server answered. */
  readonly sqlState: string | undefined;

  constructor(error: unknown) {
    const { message, code } = error as NodeJS.ErrnoException;
    // It has no `cause`: the driver's errors can carry rows, and its client with the password.
    super(message || code);
    this.sqlState = error instanceof pg.DatabaseError ? code : undefined;
  }

  /** A serialization failure, a deadlock, or a row that another transaction made first. */
  get isConflict(): boolean {
    return this.sqlState === "40001" || this.sqlState === "40P01" || this.sqlState === "23505";
  }

  /** The server is well, and refuses these values. */
  get isAboutData(): boolean {
    return /^(21|22|23|54)/.test(this.sqlState ?? "");
  }

  /** A statement was given up, by the server or for want of its answer. */
  get isTimeout(): boolean {
    return this.sqlState === "57014" || this.message === "Query read timeout";
  }

  toUnavailable(): TocsinError {
    return new TocsinError("unavailable", `the PostgreSQL store is unavailable (${this.message}); try again shortly`);
  }
}

/** The server is a standby, or waits for one. No error of the server says so, and the message holds the remedy. */
export class StandbyFailure extends DatabaseFailure {
  constructor(message: string) {
    super(new Error(message));
  }
}

/** A pooler shows itself by greeting its client with a process id of its own making. */
export function isPooled(client: pg.ClientBase, backendPid: number | undefined): boolean {
  return backendPid !== (client as { processID?: number }).processID;
}

/** Bounds the server's memory, since a write's text depends on what it changes. */
const MAX_PREPARED = 100;
/** For each connection that has no pooler in it, the names of its prepared statements by their text. */
const PREPARED = new WeakMap<pg.ClientBase, Map<string, string>>();

/**
 * One connection, for one transaction. Statements are pipelined: those sent together cost one round trip,
 * yet run in order, each with a snapshot of its own.
 */
export class Session {
  readonly #client: pg.ClientBase;
  readonly #timeoutMs: number;
  #prepared: Map<string, string> | undefined;

  constructor(client: pg.ClientBase, timeoutMs: number) {
    this.#client = client;
    this.#timeoutMs = timeoutMs;
  }

  noteBackend(pid: number): void {
    if (isPooled(this.#client, pid)) PREPARED.delete(this.#client);
    else if (!PREPARED.has(this.#client)) PREPARED.set(this.#client, new Map());
  }

  /**
   * Prepares the statements that have values, since a small one takes longer to parse and plan than to run. A pooler
   * could lose them, so this does nothing until `noteBackend` has ruled one out.
   */
  startPreparing(): void {
    this.#prepared = PREPARED.get(this.#client);
  }

  /** Rows as arrays. Of several statements in one text, those of the last. */
  async rows<Row extends unknown[]>(text: string, values: unknown[] = [], timeoutMs = this.#timeoutMs): Promise<Row[]> {
    const name = values.length > 0 ? this.#nameOf(text) : "";
    const query = { name, text, values, rowMode: "array" as const, query_timeout: timeoutMs };
    // Statements that are sent together then leave in one packet, and wake the server once.
    const { stream } = (this.#client as pg.Client).connection;
    stream.cork();
    process.nextTick(() => stream.uncork());
    try {
      const results = [await this.#client.query<Row>(query)].flat();
      return results.at(-1)?.rows ?? [];
    } catch (error) {
      throw new DatabaseFailure(error);
    }
  }

  #nameOf(text: string): string {
    const prepared = this.#prepared;
    if (prepared && prepared.size < MAX_PREPARED && !prepared.has(text)) prepared.set(text, `tocsin_${prepared.size}`);
    return prepared?.get(text) ?? "";
  }
}
