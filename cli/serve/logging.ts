import { destination, pino, stdTimeFunctions } from "pino";
import { TocsinError } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import { printable } from "../terminal.js";
import type { LogFlags } from "./log-flags.js";
import { prettyLogLine } from "./pretty-log.js";

/** Writes to stderr, at once, so that nothing is lost at an exit. */
export function createLogger({ logFormat, logLevel = "info" }: LogFlags): Logger {
  const isPretty = logFormat ? logFormat === "pretty" : process.stderr.isTTY;
  // JSON too may end up on a terminal, and pino lets the controls above U+001F through.
  const format = isPretty ? prettyLogLine : printable;
  const stderr = destination({ dest: 2, sync: true });
  const formatters = { level: (level: string) => ({ level }) };
  return pino(
    { level: logLevel, base: null, timestamp: stdTimeFunctions.isoTime, formatters },
    { write: (line) => stderr.write(`${format(line.trimEnd())}\n`) },
  );
}

export function logFailures(logger: Logger): (error: unknown) => void {
  return (error) => {
    // The store logs its own outage once; every retry during it would repeat that.
    if (error instanceof TocsinError && error.code === "unavailable") return;
    logger.error({ err: error }, "unexpected failure");
  };
}
