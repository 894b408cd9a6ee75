import { execFileSync } from "node:child_process";
import { freePort, startServerProcess } from "../support/server-process.mjs";

export function redisVersion() {
  try {
    return execFileSync("redis-server", ["--version"], { encoding: "utf8" }).match(/v=(\S+)/)[1];
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
    throw new Error(
      "Redis is not installed: run `apt-get install redis-server` or `micromamba install -c conda-forge redis-server`",
    );
  }
}

/** A throw-away Redis on loopback that syncs each write before it answers. */
export async function startRedis(folder, settings) {
  const port = await freePort();
  const all = { bind: "127.0.0.1", port, dir: folder, appendonly: "yes", appendfsync: "always", ...settings };
  const args = Object.entries(all).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const server = await startServerProcess("redis-server", args, /Ready to accept connections/);
  return { port, close: () => server.stop("SIGKILL") };
}
