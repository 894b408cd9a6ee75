import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { getSystemErrorMap, isDeepStrictEqual } from "node:util";
import { SecretFileReader } from "../../../core/secret-files.js";

export const secretFiles = new SecretFileReader({
  statSync,
  readFileSync,
  getSystemErrorMap,
  createPrivateKey,
  X509Certificate,
});

const REREAD_MS = 1000;

interface Rereading<T> {
  read(): T;
  /** What the last read gave. */
  current: T;
  onChange(value: T): void;
  /** Told once of each new problem. The next good read counts as a change. */
  onProblem(problem: string): void;
  until: AbortSignal;
}

/** Polls by content, since change events and times miss a swap of symbolic links, by which Kubernetes renews a Secret. */
export function reread<T>({ read, current, onChange, onProblem, until }: Rereading<T>): void {
  let lastProblem: string | undefined;
  const timer = setInterval(() => {
    try {
      const value = read();
      if (lastProblem === undefined && isDeepStrictEqual(value, current)) return;
      onChange(value);
      current = value;
      lastProblem = undefined;
    } catch (error) {
      const { message } = error as Error;
      if (message !== lastProblem) onProblem(message);
      lastProblem = message;
    }
  }, REREAD_MS).unref();
  until.addEventListener("abort", () => clearInterval(timer));
}
