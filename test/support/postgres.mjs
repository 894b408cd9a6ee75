import { execFile } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { chown, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { freePort, startServerProcess } from "./server-process.mjs";

const run = promisify(execFile);
const PROGRAMS = ["initdb", "postgres", "pg_basebackup", "psql"];
const READY = /ready to accept (read.only )?connections/;
const DEBIAN_ROOT = "/usr/lib/postgresql";

/** The folder of PostgreSQL's server programs, which Debian keeps off the PATH. */
export function findPostgres() {
  const versions = existsSync(DEBIAN_ROOT) ? readdirSync(DEBIAN_ROOT).sort((a, b) => b - a) : [];
  const folders = [...process.env.PATH.split(delimiter), ...versions.map((name) => join(DEBIAN_ROOT, name, "bin"))];
  const found = folders.find((folder) => PROGRAMS.every((name) => existsSync(join(folder, name))));
  if (found) return found;
  throw new Error(
    "PostgreSQL is not installed: run `apt-get install postgresql` or `micromamba install -c conda-forge postgresql`",
  );
}

/** PostgreSQL refuses to run as root. */
async function serverUser() {
  if (process.getuid() !== 0) return undefined;
  const id = async (flag) => Number((await run("id", [flag, "nobody"])).stdout);
  return { uid: await id("-u"), gid: await id("-g") };
}

/** PostgreSQL takes a key only if it is its user's alone. */
async function writeFiles(folder, files, user) {
  for (const [name, content] of Object.entries(files)) {
    await writeFile(join(folder, name), content, { mode: 0o600 });
    if (user) await chown(join(folder, name), user.uid, user.gid);
  }
}

/**
 * Starts a throw-away PostgreSQL on loopback, with its data in a new folder under `parent`. `stop`, `start` and
 * `restart` keep the data and the port, and `{crash: true}` stops it without a checkpoint. `close` removes it all.
 * `files` are put in that folder, by name. With `standbyOf`, another such server, it follows that one.
 */
export async function startPostgres({ parent = tmpdir(), settings = {}, files = {}, standbyOf } = {}) {
  const programs = findPostgres();
  const user = await serverUser();
  const port = await freePort();
  const folder = await mkdtemp(join(parent, "tocsin-postgres-"));
  const spawnOptions = { ...user, cwd: folder };
  const allSettings = { listen_addresses: "127.0.0.1", port, unix_socket_directories: "", ...settings };
  const args = ["-D", folder, ...Object.entries(allSettings).flatMap(([name, value]) => ["-c", `${name}=${value}`])];
  let server;

  async function start() {
    server ??= await startServerProcess(join(programs, "postgres"), args, READY, spawnOptions);
  }
  async function stop({ crash = false } = {}) {
    await server?.stop(crash ? "SIGQUIT" : "SIGINT");
    server = undefined;
  }
  async function restart(stopOptions) {
    await stop(stopOptions);
    await start();
  }
  async function close() {
    await stop({ crash: true });
    await rm(folder, { recursive: true, force: true });
  }

  try {
    if (user) await chown(folder, user.uid, user.gid);
    const initArgs = ["-D", folder, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"];
    if (standbyOf) {
      const copyArgs = ["-D", folder, "-d", standbyOf.url, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
      await run(join(programs, "pg_basebackup"), copyArgs, spawnOptions);
    } else await run(join(programs, "initdb"), initArgs, spawnOptions);
    await writeFiles(folder, files, user);
    await start();
  } catch (error) {
    await close();
    throw error;
  }
  return { url: `postgres://postgres@127.0.0.1:${port}/postgres`, port, folder, start, stop, restart, close };
}

/** Starts PgBouncer on loopback, in transaction mode, with `poolSize` connections to a server of `startPostgres`. */
export async function startPgBouncer(server, poolSize) {
  const folders = [...process.env.PATH.split(delimiter), "/usr/sbin"];
  const program = folders.map((folder) => join(folder, "pgbouncer")).find(existsSync);
  if (!program) throw new Error("PgBouncer is not installed: run `apt-get install pgbouncer`");
  const user = await serverUser();
  const port = await freePort();
  const settings = [
    "[databases]",
    `postgres = host=127.0.0.1 port=${server.port} user=postgres`,
    "[pgbouncer]",
    "listen_addr = 127.0.0.1",
    `listen_port = ${port}`,
    "unix_socket_dir =",
    "auth_type = any",
    "pool_mode = transaction",
    `default_pool_size = ${poolSize}`,
  ];
  await writeFiles(server.folder, { "pgbouncer.ini": settings.join("\n") }, user);
  const { stop } = await startServerProcess(program, ["pgbouncer.ini"], /process up/, { ...user, cwd: server.folder });
  return { url: `postgres://postgres@127.0.0.1:${port}/postgres`, close: () => stop("SIGKILL") };
}
