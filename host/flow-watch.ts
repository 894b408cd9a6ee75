import { existsSync, realpathSync } from "node:fs";
import { join, resolve, sep } from "node:path";
import { zoneDataVersion } from "../core/schedule/zone-data.js";
import { importEphemerisStore } from "../integrations/ephemeris/import.js";
import { storePaths } from "../integrations/ephemeris/store-paths.js";
import { RUNS_FOLDER } from "../integrations/flow/run-manifest.js";
import type { FlowRunner } from "../integrations/flow/runner.js";
import { PROJECT_SIGNS } from "../server/watch/folder.js";
import { logFailures, Runtime, type RuntimeOptions } from "./runtime.js";

export interface FlowWatchOptions extends Pick<RuntimeOptions, "settings" | "logger" | "watchPollMs" | "signal"> {
  readonly directory: string;
  /** A store of Tocsin's or of Ephemeris's, as `storePaths` reads it. */
  readonly store?: string | undefined;
  readonly acceptDataLoss?: boolean | undefined;
  /** Default: the project that the directory belongs to, else the working directory. */
  readonly project?: string | undefined;
  /** Makes the handler, which is to log its own failures. */
  readonly createRunner: (project: () => string) => Promise<FlowRunner>;
}

/** Starts a runtime that watches one directory and has Flow evaluate the runs that expire there. It opens no port. */
export async function startFlowWatch(options: FlowWatchOptions): Promise<{ close(): Promise<void> }> {
  const { directory, logger } = options;
  const onError = logFailures(logger);
  const project = (): string => resolve(options.project ?? projectOf(directory) ?? ".");
  const runner = await options.createRunner(project);
  const { own, ephemeris } = storePaths(options.store);
  const runtime = await Runtime.start({
    ...options,
    store: { location: own, field: "--store", acceptDataLoss: options.acceptDataLoss },
    onError,
    async prepare(engine) {
      if (ephemeris) await importEphemerisStore(engine.deadlines, ephemeris, logger);
    },
    watch: [{ directory }],
    workers: [{ ...runner.subscribeOptions, handler: runner, onError: (error, fire) => fire ?? onError(error) }],
  });
  logger.info(
    { directory: resolve(directory), project: project(), store: own, zoneData: zoneDataVersion() },
    "started",
  );
  return {
    async close() {
      // The runner hands back the fires that wait in its queue, which the worker would otherwise wait for.
      await Promise.all([runtime.drain(), runner.close()]).finally(() => runtime.close());
    },
  };
}

/** The Flow project that a watched folder is, or holds the runs of. A folder of bundles names none. */
function projectOf(directory: string): string | undefined {
  const path = resolve(directory);
  const runs = [path, existsSync(path) ? realpathSync(path) : path].find((name) => name.endsWith(sep + RUNS_FOLDER));
  if (runs) return resolve(runs, "../../..");
  return PROJECT_SIGNS.some((name) => existsSync(join(path, name))) ? path : undefined;
}
