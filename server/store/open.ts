import { invalid } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import type { Store } from "../engine/store.js";
import type { CheckReport } from "./check-report.js";
import { openLevelStore, openMemoryStore, type StoreOptions } from "./level/index.js";

const URL_SCHEME = /^([a-z][a-z0-9+]*):\/\//i;
/** Taken for a directory, such a text would give each replica a store of its own, named after the password. */
const MEANT_FOR_A_DATABASE = /:\/\/|^postgres(ql)?:|(^|[\s;])(host|dbname|password)\s*=/i;
const REMEDY = 'give a directory, a postgres:// URL or "memory"';

/** Opens a store by its location. `field` names the flag or option that gave it. */
export async function openStore(
  location: string,
  field: string,
  logger: Logger,
  options: Omit<StoreOptions, "logger"> = {},
): Promise<Store> {
  if (location === "memory") return openMemoryStore({ ...options, logger });
  const url = postgresUrlIn(location, field);
  if (url === undefined) return openLevelStore(location, { ...options, logger });
  const { openPostgresStore } = await import("./postgres/index.js");
  return openPostgresStore(url, { field, logger, onSync: options.onSync });
}

/** Looks for damage in the store at a location, and changes nothing. */
export async function checkStore(location: string, field: string): Promise<CheckReport> {
  if (location === "memory") throw invalid(`${field}: "memory" keeps nothing; give a directory or a postgres:// URL`);
  const url = postgresUrlIn(location, field);
  if (url === undefined) return (await import("./level/check.js")).checkLevelStore(location, field);
  return (await import("./postgres/check.js")).checkPostgresStore(url, field);
}

/** Absent for a directory. */
function postgresUrlIn(location: string, field: string): string | undefined {
  // A URL from a secret's file comes with that file's line end, and perhaps a BOM.
  const url = location.trim();
  const scheme = URL_SCHEME.exec(url)?.[1];
  if (scheme && /^postgres(ql)?$/i.test(scheme)) return url;
  if (scheme) throw invalid(`${field}: there is no ${scheme}:// store; ${REMEDY}`);
  if (MEANT_FOR_A_DATABASE.test(url)) {
    throw invalid(`${field}: looks like a database's address, but does not start with postgres://; ${REMEDY}`);
  }
  return undefined;
}
