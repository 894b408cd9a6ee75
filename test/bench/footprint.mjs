import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

const statusBytes = (pid, name) =>
  Number(readFileSync(`/proc/${pid}/status`, "utf8").match(new RegExp(`^${name}:\\s+(\\d+) kB`, "m"))[1]) * 1024;

/** Leaves out mapped files, such as LevelDB's tables, whose pages the kernel takes back when it needs them. */
export function anonymousRssBytes(pid) {
  return statusBytes(pid, "RssAnon");
}

/** The kernel's own record of the highest RSS, mapped files included. */
export function peakRssBytes(pid) {
  return statusBytes(pid, "VmHWM");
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
