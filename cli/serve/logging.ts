import { destination, pino, stdTimeFunctions } from "pino";
import { TocsinError } from "../../server/engine/errors.js";
import type { Logger } from "../../server/engine/logger.js";

/** JSON lines on stderr. */
export function createLogger(): Logger {
  const formatters = { level: (level: string) => ({ level }) };
  return pino({ base: null, timestamp: stdTimeFunctions.isoTime, formatters }, destination({ dest: 2, sync: true }));
}

export function logFailures(logger: Logger): (error: unknown) => void {
  return (error) => {
    // The store logs its own outage once; every retry during it would repeat that.
    if (error instanceof TocsinError && error.code === "unavailable") return;
    logger.error({ err: error }, "unexpected failure");
  };
}
