import { destination, pino, stdTimeFunctions } from "pino";
import type { Logger } from "../core/logger.js";
import type { LogFlags } from "./server-flags.js";
import { printable } from "./terminal.js";

const AUDIT_LINE_END = '"msg":"audit"}\n';

/** Writes to stderr, at once, so that nothing is lost at an exit. The audit lines of one commit share a write. */
export function createLogger({ logFormat, logLevel = "info" }: LogFlags): Logger {
  const isPretty = logFormat ? logFormat === "pretty" : process.stderr.isTTY;
  // JSON too may end up on a terminal, and pino lets the controls above U+001F through.
  const format = isPretty ? prettyLogLine : printable;
  const stderr = destination({ dest: 2, sync: true });
  const formatters = { level: (level: string) => ({ level }) };
  let unwritten = "";
  function flush(): void {
    if (unwritten) stderr.write(unwritten);
    unwritten = "";
  }
  function write(line: string): void {
    const isAudit = line.endsWith(AUDIT_LINE_END);
    if (isAudit && !unwritten) queueMicrotask(flush);
    unwritten += `${format(line.trimEnd())}\n`;
    if (!isAudit) flush();
  }
  let stamp = { atMs: 0, text: "" };
  function timestamp(): string {
    if (stamp.atMs !== Date.now()) stamp = { atMs: Date.now(), text: stdTimeFunctions.isoTime() };
    return stamp.text;
  }
  return pino({ level: logLevel, base: null, timestamp, formatters }, { write });
}

/** Text that cannot be mistaken for the next field. */
const BARE = /^[^\s"=\\]+$/;

interface LogRecord {
  time: string;
  level: string;
  msg: string;
  err?: { stack?: unknown } | null;
}

/** A line of the JSON log, for people: one line, and an error's stack indented below it. */
export function prettyLogLine(json: string): string {
  const { time, level, msg, ...fields } = JSON.parse(json) as LogRecord;
  const stack = fields.err?.stack;
  const stackLines = typeof stack === "string" && stack ? stack.split("\n").map((line) => `    ${line}`) : [];
  if (stackLines.length > 0) delete fields.err;
  const pairs = Object.entries(fields).map(
    ([name, value]) => `${name}=${typeof value === "string" && BARE.test(value) ? value : JSON.stringify(value)}`,
  );
  const headline = [time, level.toUpperCase().padEnd(5), msg, ...pairs].join(" ");
  return [headline, ...stackLines].map(printable).join("\n");
}
