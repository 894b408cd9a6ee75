import { invalid } from "../../server/engine/errors.js";
import type { Logger } from "../../server/engine/logger.js";
import type { Store } from "../../server/engine/store.js";
import { openLevelStore, openMemoryStore } from "../../server/store/level/index.js";

const URL_SCHEME = /^([a-z][a-z0-9+]*):\/\//i;

/** Opens what `--store` names. */
export async function openStore(location: string, logger: Logger): Promise<Store> {
  if (location === "memory") return openMemoryStore({ logger });
  const scheme = URL_SCHEME.exec(location)?.[1];
  if (scheme) throw invalid(`--store: there is no ${scheme}:// store; give a directory, or "memory"`);
  return openLevelStore(location, { logger });
}
