import { closeSync, fdatasyncSync, openSync, statfsSync, writeSync } from "node:fs";
import { availableParallelism, cpus, release, totalmem, type } from "node:os";
import { join } from "node:path";
import { milliseconds, rounded, whole } from "./rows.mjs";
import { median } from "./statistics.mjs";
import { SYSTEMS } from "./systems/index.mjs";

const TMPFS = 0x01021994;

function syncMs(folder) {
  const file = openSync(join(folder, "sync-probe"), "a");
  const timesMs = Array.from({ length: 200 }, () => {
    const startMs = performance.now();
    writeSync(file, Buffer.alloc(4096));
    fdatasyncSync(file);
    return performance.now() - startMs;
  });
  closeSync(file);
  return median(timesMs);
}

/** The hardware, versions and options behind the figures. Throws if a server is missing or the folder has no disk. */
export function describeSetting(folder, systemNames, options) {
  if (statfsSync(folder).type === TMPFS) {
    throw new Error(`${options.dir} is in memory, where a sync costs nothing: pass --dir with a folder on a disk`);
  }
  const versions = systemNames
    .map((name) => SYSTEMS[name])
    .flatMap(({ label, version }) => (version ? `${label} ${version()}` : []));
  const run = [`medians of ${options.repeats} where a scenario repeats`, `scale ${options.scale}`];
  if (options.pending) run.push(`${whole(options.pending)} timers pending beforehand`);
  if (systemNames.includes("bullmq")) run.push(`Redis at hz ${options.redisHz}`);
  if (options.profile) run.push("Tocsin slowed by the profiler");
  return [
    `- Hardware: ${availableParallelism()} cores of ${cpus()[0].model}, ${rounded(totalmem() / 2 ** 30)} GiB; ` +
      `a synced 4 KiB append takes ${milliseconds(syncMs(folder))}`,
    `- Versions: ${[`${type()} ${release()}`, `Node ${process.versions.node}`, ...versions].join(", ")}`,
    `- Run: ${run.join(", ")}`,
  ].join("\n");
}
