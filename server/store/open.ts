import { invalid } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import { findPostgresUrl } from "../../postgres/find-url.js";
import type { Store } from "../engine/store.js";
import type { CheckReport } from "./check-report.js";
import type { StoreOptions } from "./level/index.js";

const REMEDY = 'give a directory, a postgres:// URL or "memory"';

/** Opens a store by its location. `field` names the flag or option that gave it. */
export async function openStore(
  location: string,
  field: string,
  logger: Logger,
  options: Omit<StoreOptions, "logger"> = {},
): Promise<Store> {
  // Loaded on demand, so that an app which only relays to a sidecar needs no native binding.
  const level = () => import("./level/index.js");
  if (location === "memory") return (await level()).openMemoryStore({ ...options, logger });
  const url = findPostgresUrl(location, field, REMEDY);
  if (url === undefined) return (await level()).openLevelStore(location, { ...options, logger });
  const { openPostgresStore } = await import("./postgres/index.js");
  return openPostgresStore(url, { field, logger, onSync: options.onSync });
}

/** Looks for damage in the store at a location, and changes nothing. */
export async function checkStore(location: string, field: string): Promise<CheckReport> {
  if (location === "memory") throw invalid(`${field}: "memory" keeps nothing; give a directory or a postgres:// URL`);
  const url = findPostgresUrl(location, field, REMEDY);
  if (url === undefined) return (await import("./level/check.js")).checkLevelStore(location, field);
  return (await import("./postgres/check.js")).checkPostgresStore(url, field);
}
