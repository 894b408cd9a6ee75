import { invalid } from "../engine/errors.js";
import type { Logger } from "../engine/logger.js";
import type { Store, SyncListener } from "../engine/store.js";
import { openLevelStore, openMemoryStore } from "./level/index.js";

const URL_SCHEME = /^([a-z][a-z0-9+]*):\/\//i;
/** Taken for a directory, such a text would give each replica a store of its own, named after the password. */
const MEANT_FOR_A_DATABASE = /:\/\/|^postgres(ql)?:|(^|[\s;])(host|dbname|password)\s*=/i;
const REMEDY = 'give a directory, a postgres:// URL or "memory"';

/** Opens a store by its location. `field` names the flag or option that gave it. */
export async function openStore(
  location: string,
  field: string,
  logger: Logger,
  onSync?: SyncListener,
): Promise<Store> {
  if (location === "memory") return openMemoryStore({ logger, onSync });
  // A URL from a secret's file comes with that file's line end, and perhaps a BOM.
  const url = location.trim();
  const scheme = URL_SCHEME.exec(url)?.[1];
  if (scheme && /^postgres(ql)?$/i.test(scheme)) {
    const { openPostgresStore } = await import("./postgres/index.js");
    return openPostgresStore(url, { field, logger, onSync });
  }
  if (scheme) throw invalid(`${field}: there is no ${scheme}:// store; ${REMEDY}`);
  if (MEANT_FOR_A_DATABASE.test(url)) {
    throw invalid(`${field}: looks like a database's address, but does not start with postgres://; ${REMEDY}`);
  }
  return openLevelStore(location, { logger, onSync });
}
