import { invalid } from "../engine/errors.js";
import type { Logger } from "../engine/logger.js";
import type { Store, SyncListener } from "../engine/store.js";
import { openLevelStore, openMemoryStore } from "./level/index.js";

const URL_SCHEME = /^([a-z][a-z0-9+]*):\/\//i;

/** Opens a store by its location. `field` names the flag or option that gave it. */
export async function openStore(
  location: string,
  field: string,
  logger: Logger,
  onSync?: SyncListener,
): Promise<Store> {
  if (location === "memory") return openMemoryStore({ logger, onSync });
  const scheme = URL_SCHEME.exec(location)?.[1];
  if (scheme && /^postgres(ql)?$/i.test(scheme)) {
    const { openPostgresStore } = await import("./postgres/index.js");
    return openPostgresStore(location, { field, logger, onSync });
  }
  if (scheme)
    throw invalid(`${field}: there is no ${scheme}:// store; give a directory, a postgres:// URL or "memory"`);
  return openLevelStore(location, { logger, onSync });
}
