// What a crontab leaves to the machine that it is on.

import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";

export interface Machine {
  /** The name of the user that Tocsin runs as, or the number if it has no name. */
  readonly user: string;
  /** Undefined if the system's setting names no zone. */
  readonly timezone: string | undefined;
  /** By the name of each user. Undefined where the directory does not exist. */
  readonly homes: ReadonlyMap<string, string | undefined>;
  hasDirectory(path: string): boolean;
  /** `path` is a crontab's own PATH, which is searched as well as Tocsin's. */
  hasProgram(name: string, path: string | undefined): boolean;
}

function hasDirectory(path: string): boolean {
  return existsSync(`${path}/.`);
}

export function thisMachine(): Machine {
  const accounts = existsSync("/etc/passwd") ? readFileSync("/etc/passwd", "utf8").split("\n") : [];
  const rows = accounts.map((account) => account.split(":")).filter((row) => row.length === 7);
  const uid = process.getuid?.();
  const user = rows.find((row) => Number(row[2]) === uid)?.[0] ?? process.env.USER ?? String(uid);
  const existing = (directory = "") => (directory && hasDirectory(directory) ? directory : undefined);
  const homes = new Map(rows.map((row) => [row[0] as string, existing(row[5])]));
  if (process.env.HOME) homes.set(user, existing(process.env.HOME));
  return {
    user,
    timezone: new Intl.DateTimeFormat().resolvedOptions().timeZone,
    homes,
    hasDirectory,
    hasProgram: (name, path) =>
      [path, process.env.PATH].some((list) => list?.split(delimiter).some((folder) => existsSync(join(folder, name)))),
  };
}
