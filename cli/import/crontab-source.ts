import { dirname } from "node:path";
import type { Logger } from "../../core/logger.js";
import type { JobsSource } from "../jobs-file/source.js";
import { type CrontabOptions, crontabAsJobsFile } from "./crontab.js";

/** It differs from that of imported jobs, which a crontab must not prune. */
const ID_PREFIX = "crontab/";

/** For `serve --crontab`. Pruning stops a line that was removed or edited, even while Tocsin was down. */
export function crontabSource(path: string, format: CrontabOptions["format"], logger: Logger): JobsSource {
  return {
    path,
    prunePrefix: ID_PREFIX,
    translate(crontab) {
      const { text, notes } = crontabAsJobsFile(crontab, path, { format, idPrefix: ID_PREFIX, runsIn: dirname(path) });
      for (const problem of notes) logger.warn({ problem }, "a line of the crontab needs attention");
      return text;
    },
  };
}
