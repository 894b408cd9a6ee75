import { homedir } from "node:os";
import { isAbsolute } from "node:path";
import { invalid, quote } from "../../core/errors.js";
import { checkId } from "../../core/limits.js";

export const MIN_POLL_MS = 10;
export const MAX_POLL_MS = 86_400_000;

export interface WatchTarget {
  readonly directory: string;
  /** Also goes before each source, with a `/`. Default: the topic `deadlines`, and no prefix. */
  readonly topic?: string | undefined;
}

/** Reads `[TOPIC=]DIR`. A text that starts as a path does, with `/`, `./` or `../`, is a directory as a whole. */
export function parseWatchTarget(text: string, field = "--watch"): WatchTarget {
  const equalsAt = isAbsolute(text) || /^\.\.?[/\\]/.test(text) ? -1 : text.indexOf("=");
  const topic = equalsAt < 0 ? undefined : text.slice(0, equalsAt).trim();
  const directory = text.slice(equalsAt + 1);
  if (topic === "" || directory.trim() === "") {
    throw invalid(
      `${field}: ${quote(text)} has an empty ${topic === "" ? "topic" : "directory"}; use DIR or TOPIC=DIR`,
    );
  }
  if (topic !== undefined) checkId(`${field} topic`, topic);
  // Most shells leave a tilde alone after an equals sign.
  return { directory: directory.replace(/^~(?=\/|$)/, () => homedir()), topic };
}
