import { printable } from "../terminal.js";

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
