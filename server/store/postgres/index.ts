import { type Logger, silentLogger } from "../../../core/logger.js";
import { parseLocation } from "../../../postgres/location.js";
import type { Store, SyncListener } from "../../engine/store.js";
import { Database } from "./database.js";
import { PostgresStore } from "./postgres-store.js";

export interface PostgresOptions {
  /** The flag or option that gave the URL, for messages. Default: "store". */
  readonly field?: string | undefined;
  readonly logger?: Logger | undefined;
  readonly onSync?: SyncListener | undefined;
  /** How long either side waits for the other between statements. A statement gets twice that. Default: 10 s. */
  readonly patienceMs?: number | undefined;
}

export async function openPostgresStore(url: string, options: PostgresOptions = {}): Promise<Store> {
  const { field = "store", logger = silentLogger, patienceMs = 10_000 } = options;
  const database = new Database(parseLocation(url, field), logger, patienceMs);
  await database.open();
  return new PostgresStore(database, options.onSync);
}
