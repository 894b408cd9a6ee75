import { Socket } from "node:net";
import pg from "pg";
import type { Location } from "./location.js";
import { DatabaseFailure, Session } from "./session.js";

const POOL_SIZE = 10;
const ignore = (): void => undefined;

/** Every connection of one store. None can crash the process, or outlive `close`. */
export class Connections {
  readonly #config: pg.ClientConfig;
  readonly #pool: pg.Pool;
  readonly #sockets = new Set<Socket>();
  readonly #patienceMs: number;

  constructor({ url }: Location, patienceMs: number) {
    this.#patienceMs = patienceMs;
    this.#config = {
      connectionString: url,
      fallback_application_name: "tocsin",
      connectionTimeoutMillis: patienceMs,
      keepAlive: true,
      keepAliveInitialDelayMillis: patienceMs,
      pipeline: true,
      stream: () => this.#newSocket(),
    };
    this.#pool = new pg.Pool({ ...this.#config, max: POOL_SIZE, idleTimeoutMillis: patienceMs });
    // A broken connection also fails its queries, and leaves the pool.
    this.#pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  }

  /** Lends a pooled connection. If `use` fails, its transaction is rolled back. */
  async lend<T>(use: (session: Session) => Promise<T>): Promise<T> {
    const client = await this.#pool.connect().catch(fail);
    const session = this.sessionOn(client);
    let isSound = true;
    try {
      return await use(session);
    } catch (error) {
      isSound = !(error instanceof DatabaseFailure) || error.isConflict || error.isAboutData;
      if (isSound) isSound = await session.rows("ROLLBACK", [], this.#patienceMs).then(Boolean, () => false);
      throw error;
    } finally {
      if (!isSound) hangUp(client);
      client.release(!isSound);
    }
  }

  /** A connection outside the pool, for long use. End it with `hangUp`. */
  async dedicated(): Promise<pg.Client> {
    const client = new pg.Client(this.#config).on("error", ignore);
    await client.connect().catch((error: unknown) => {
      hangUp(client);
      fail(error);
    });
    return client;
  }

  /** It gives up on a statement only after the server should have. */
  sessionOn(client: pg.ClientBase, timeoutMs = this.#patienceMs * 2.5): Session {
    return new Session(client, timeoutMs);
  }

  /** For when nothing is lent any more. */
  close(): void {
    this.#pool.end().catch(ignore);
    // The goodbyes have been written by then, and a frozen server would never answer them.
    setImmediate(() => {
      for (const socket of this.#sockets) socket.destroy();
    });
  }

  #newSocket(): Socket {
    const socket = new Socket();
    this.#sockets.add(socket);
    return socket.once("close", () => this.#sockets.delete(socket));
  }
}

export function hangUp(client: pg.ClientBase): void {
  (client as pg.Client).connection.stream.destroy();
}

function fail(error: unknown): never {
  throw new DatabaseFailure(error);
}
