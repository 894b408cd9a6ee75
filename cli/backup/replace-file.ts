import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { open, realpath, rename, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { invalid } from "../../core/errors.js";

const STOP_SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP"] as const;

/** Gives the path its new content only once all of that is on disk. Only the owner can read it. */
export async function replaceFile(path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  // A rename would put the file in the place of a device or a pipe.
  if ((existing && !existing.isFile()) || path === "" || path.endsWith("/")) {
    throw invalid(`${JSON.stringify(path)} is not a file; give a file's name, or - for standard output`);
  }
  const target = existing ? await realpath(path) : path;
  const temporary = join(dirname(target), `.${basename(target).slice(0, 48)}.${randomBytes(6).toString("hex")}.tmp`);
  const discard = (): void => rmSync(temporary, { force: true });
  const stop = (signal: NodeJS.Signals): void => {
    discard();
    process.kill(process.pid, signal);
  };
  const file = await open(temporary, "wx", 0o600);
  for (const signal of STOP_SIGNALS) process.once(signal, stop);
  try {
    await writeFile(file, content);
    await file.sync();
    await rename(temporary, target);
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, stop);
    await file.close();
    discard();
  }
  // Windows cannot sync a folder.
  if (process.platform === "win32") return;
  const folder = await open(dirname(target));
  await folder.sync().finally(() => folder.close());
}
