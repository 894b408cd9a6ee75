import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";

const EPHEMERIS_DEFAULT = ".ephemeris/wakeups.json";
const OWN_DEFAULT = ".tocsin";
const FILE_NAME = /\.(json|jsonl|ndjson|log)$/i;

export interface StorePaths {
  /** What to open as Tocsin's store. */
  readonly own: string;
  /** An Ephemeris store that exists. */
  readonly ephemeris?: string | undefined;
}

/** Reads `--store`, which names a store of either program. Deleting an imported file does not move Tocsin's. */
export function storePaths(location = EPHEMERIS_DEFAULT): StorePaths {
  if (location === "memory" || location.includes("://")) return { own: location };
  const path = resolve(location);
  const stats = existsSync(path) ? statSync(path) : undefined;
  if (stats?.isDirectory()) return { own: path };
  const ephemeris = stats && path;
  if (path === resolve(EPHEMERIS_DEFAULT)) return { own: resolve(OWN_DEFAULT), ephemeris };
  const beside = `${path}${OWN_DEFAULT}`;
  return ephemeris || FILE_NAME.test(path) || existsSync(beside) ? { own: beside, ephemeris } : { own: path };
}
