import { remark } from "../terminal.js";

/** Often enough for a person, and seldom enough for a log. */
const INTERVAL_MS = process.stderr.isTTY ? 1000 : 5000;

export function formatCount(count: number): string {
  return count.toLocaleString("en-US");
}

/** Gives a function that remarks on how far a step has come: at its first call, and then now and again. */
export function progressReporter(): (step: string, recordCount: number, total?: number) => void {
  let last = { step: "", atMs: 0 };
  return (step, recordCount, total) => {
    const atMs = performance.now();
    if (step === last.step && atMs - last.atMs < INTERVAL_MS) return;
    last = { step, atMs };
    remark(`${step}: ${formatCount(recordCount)}${total === undefined ? "" : ` of ${formatCount(total)}`} records`);
  };
}
