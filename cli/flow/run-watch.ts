import { startFlowWatch } from "../../host/flow-watch.js";
import { createLogger } from "../logging.js";
import { settingsOf } from "../server-flags.js";
import { runUntilStopped } from "../shutdown.js";
import type { WatchFlags } from "./flags.js";
import { createLoggedRunner } from "./logged-runner.js";

export function runWatch(directory: string, flags: WatchFlags): Promise<void> {
  const logger = createLogger(flags);
  return runUntilStopped(logger, (signal) =>
    startFlowWatch({
      directory,
      store: flags.store,
      acceptDataLoss: flags.acceptDataLoss,
      settings: settingsOf(flags),
      watchPollMs: flags.watchPoll,
      project: flags.cwd,
      createRunner: (project) => createLoggedRunner(flags, project, logger),
      logger,
      signal,
    }),
  );
}
