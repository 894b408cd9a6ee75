import { resolve } from "node:path";
import { zoneDataVersion } from "../../core/schedule/zone-data.js";
import { startTrigger } from "../../host/embed/trigger.js";
import { warnOfOldZoneData } from "../../host/zone-data-file.js";
import { importEphemerisStore } from "../../integrations/ephemeris/import.js";
import { storePaths } from "../../integrations/ephemeris/store-paths.js";
import { Engine } from "../../server/engine/engine.js";
import { openStore } from "../../server/store/open.js";
import type { WatchFlags } from "../commands/watch.js";
import { createLogger, logFailures } from "../serve/logging.js";
import { retentionSettings } from "../serve/retention-flags.js";
import { stopRequested } from "../serve/stop-requested.js";
import { Watches } from "../serve/watches.js";
import { createLoggedRunner } from "./logged-runner.js";
import { projectOf } from "./project.js";

export async function runWatch(directory: string, flags: WatchFlags): Promise<void> {
  const logger = createLogger(flags);
  warnOfOldZoneData(logger);
  const onError = logFailures(logger);
  const stopping = stopRequested();
  const project = (): string => resolve(flags.cwd ?? projectOf(directory) ?? ".");
  const runner = await createLoggedRunner(flags, project, logger);
  const { own, ephemeris } = storePaths(flags.store);
  const store = await openStore(own, "--store", logger, { acceptDataLoss: flags.acceptDataLoss });
  const watches = new Watches({ ...flags, watch: [{ directory }] }, logger, stopping);
  const engine = await Engine.start({
    logger,
    store,
    minFireIntervalMs: flags.minFireInterval,
    ...retentionSettings(flags),
    onError,
    async beforeTicking(engine) {
      if (ephemeris) await importEphemerisStore(engine.deadlines, ephemeris, logger);
      await watches.start(engine);
    },
  }).catch((error: unknown) => {
    if (!watches.isInterruption(error)) throw error;
  });
  if (!engine) return;
  try {
    const trigger = startTrigger(engine, runner, {
      ...runner.subscribeOptions,
      // The runner has logged the errors that belong to a fire.
      onError: (error, fire) => fire ?? onError(error),
    });
    logger.info(
      { directory: resolve(directory), project: project(), store: own, zoneData: zoneDataVersion() },
      "started",
    );

    logger.info({ signal: await stopping }, "stopping");
    await Promise.all([trigger.close(), runner.close()]);
  } finally {
    await watches.close();
    await engine.close();
  }
}
