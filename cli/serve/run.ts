import { setFlagsFromString } from "node:v8";
import { zoneDataVersion } from "../../core/schedule/zone-data.js";
import { warnOfOldZoneData } from "../../host/zone-data-file.js";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { checkBindable } from "../../server/rpc/listener/bind.js";
import { ConsoleFiles } from "../../server/rpc/listener/console-files.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { tocsinRoutes } from "../../server/rpc/routes.js";
import { openStore } from "../../server/store/open.js";
import { VERSION } from "../../server/version.js";
import type { ServeFlags } from "../serve.js";
import { loadJobs } from "./jobs.js";
import { createLogger, logFailures } from "./logging.js";
import { Monitor } from "./monitor.js";
import { retentionSettings } from "./retention-flags.js";
import { loadSecurity } from "./security.js";
import { stopRequested } from "./stop-requested.js";
import { Watches } from "./watches.js";

/** How long a stopping server waits for the acks of fires that are held. */
const ACK_GRACE_MS = 3000;

export async function serve(flags: ServeFlags): Promise<void> {
  // Left alone, V8 lets the heap grow to four times what is live before it collects, which a sidecar cannot afford.
  setFlagsFromString("--heap-growing-percent=100");
  const monitor = new Monitor();
  await run(flags, monitor).finally(() => monitor.close());
}

async function run(flags: ServeFlags, monitor: Monitor): Promise<void> {
  const address = parseListenAddress(flags.listen);
  const logger = createLogger(flags);
  const security = loadSecurity(flags, address, logger);
  warnOfOldZoneData(logger);
  const onError = logFailures(logger);
  const stopping = stopRequested();
  await checkBindable(address);
  await monitor.listen(flags.probeListen, logger);
  const { onCommit, onSync, onCall } = monitor.metrics ?? {};
  const applyJobs = await loadJobs(flags.jobs);
  const store = await openStore(flags.store, "--store", logger, { onSync, acceptDataLoss: flags.acceptDataLoss });
  const watches = new Watches(flags, logger, stopping);
  const engine = await Engine.start({
    store,
    clock: flags.manualClock === undefined ? undefined : new ManualClock(new Date(flags.manualClock)),
    minFireIntervalMs: flags.minFireInterval,
    ...retentionSettings(flags),
    defaultMode: flags.defaultMode,
    logger,
    onError,
    onCommit,
    onAudit: (record) => logger.info(record, "audit"),
    beforeTicking: (engine) => applyJobs(engine).then(() => watches.start(engine)),
  }).catch((error: unknown) => {
    if (!watches.isInterruption(error)) throw error;
  });
  if (!engine) return;
  try {
    const routes = tocsinRoutes(engine, onError);
    const consoleFiles = ConsoleFiles.load();
    const listener = await listen({
      address,
      security,
      routes,
      consoleFiles,
      isReady: monitor.isReady,
      logger,
      onCall,
    });
    monitor.markServing(engine);
    logger.info({ url: listener.url, version: VERSION, zoneData: zoneDataVersion() }, "listening");
    if (consoleFiles && address.kind !== "unix") logger.info({ console: browserUrl(listener.url) }, "console ready");

    logger.info({ signal: await stopping }, "stopping");
    monitor.markStopping();
    await engine.drain(ACK_GRACE_MS);
    await engine.endStreams();
    await listener.close();
  } finally {
    await watches.close();
    await engine.close();
  }
}

/** Browsers refuse the address that stands for all interfaces. */
function browserUrl(url: string): string {
  return `${url.replace(/\/\/(?:0\.0\.0\.0|\[::\]):/, "//localhost:")}/`;
}
