import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

/** Leaves out mapped files, such as LevelDB's tables, whose pages the kernel takes back when it needs them. */
export function anonymousRssBytes(pid) {
  return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/^RssAnon:\s+(\d+) kB/m)[1]) * 1024;
}

/** The processor time of all the process's threads. Linux counts it in ticks of 10 ms. */
export function cpuMsOf(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").slice(11, 13);
  return (Number(user) + Number(system)) * 10;
}

export function folderBytes(folder) {
  // A compaction may remove a file between the listing and the look at it.
  const sizeOf = (name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  return readdirSync(folder).reduce((bytes, name) => bytes + sizeOf(name), 0);
}
