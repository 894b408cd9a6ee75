// Records as files. One is written and synced under a temporary name, and then given its real name with link(2), which
// fails if that is taken. So a record appears whole or not at all, and processes need no lock that a kill could leave.

import { randomUUID } from "node:crypto";
import { chmod, link, mkdir, open, readdir, readFile, rm, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { getSystemErrorMap } from "node:util";
import { type Access, IDENTITY, journalError, type Records } from "./records.js";

const TEMPORARY = "tmp";
/** No write takes this long, so an older temporary file was left by a kill. */
const ABANDONED_AFTER_MS = 86_400_000;

export async function openFolderRecords(directory: string, access: Access): Promise<Records> {
  const root = resolve(directory);
  try {
    if (access === "create") await prepare(root);
    const owner = (await stat(join(root, IDENTITY)).catch(unless("ENOENT")))?.uid;
    if (access !== "read" && owner && process.geteuid?.() === 0) {
      throw journalError(root, `belongs to user ${owner}, who could not read what root writes; run this as that user`);
    }
  } catch (error) {
    const cause = getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1];
    throw cause ? journalError(root, `cannot be opened (${cause})`) : error;
  }
  return new FolderRecords(root);
}

class FolderRecords implements Records {
  readonly label: string;

  constructor(root: string) {
    this.label = root;
  }

  async putIfAbsent(folder: string, name: string, text: string): Promise<string> {
    const path = join(await this.#makeFolder(folder), name);
    const temporary = join(await this.#makeFolder(TEMPORARY, false), randomUUID());
    try {
      const file = await open(temporary, "wx", 0o600);
      try {
        await file.writeFile(text);
        await file.sync();
      } finally {
        await file.close();
      }
      await link(temporary, path).catch(unless("EEXIST"));
    } finally {
      await rm(temporary, { force: true });
    }
    // Only a marker can be gone again by now.
    const stored = (await this.get(folder, name)) ?? "";
    await syncFolder(dirname(path));
    return stored;
  }

  get(folder: string, name: string): Promise<string | undefined> {
    return readFile(join(this.label, folder, name), "utf8").catch(unless("ENOENT"));
  }

  async list(folder: string): Promise<Map<string, string>> {
    const path = join(this.label, folder);
    const texts = new Map<string, string>();
    for (const file of (await readdir(path, { withFileTypes: true }).catch(unless("ENOENT"))) ?? []) {
      const text = file.isFile() && !file.name.startsWith(".") ? await this.get(folder, file.name) : undefined;
      if (text !== undefined) texts.set(file.name, text);
    }
    // A writer may have been killed between its link and its sync.
    if (texts.size > 0) await syncFolder(path);
    return texts;
  }

  remove(folder: string, name: string): Promise<void> {
    return rm(join(this.label, folder, name), { force: true });
  }

  close(): void {}

  /** One level at a time, so that a root that has vanished is not made again. */
  async #makeFolder(folder: string, isDurable = true): Promise<string> {
    let path = this.label;
    for (const name of folder.split("/").filter(Boolean)) {
      await mkdir(join(path, name), 0o700).catch(unless("EEXIST"));
      if (isDurable) await syncFolder(path);
      path = join(path, name);
    }
    return path;
  }
}

async function prepare(root: string): Promise<void> {
  const first = await mkdir(root, { recursive: true, mode: 0o700 });
  for (let path = root; first && path.length >= first.length; path = dirname(path)) await syncFolder(dirname(path));
  const other = (await readdir(root)).find((name) => ![TEMPORARY, "lost+found"].includes(name) && name[0] !== ".");
  // This comes second, so that a journal which another process has just made is not taken for other files.
  if (!(await stat(join(root, IDENTITY)).catch(unless("ENOENT")))) {
    if (other) throw journalError(root, `has no ${IDENTITY}, but holds other files; name a new or empty folder`);
    // A mounted volume may belong to someone else. What is made inside it is private all the same.
    await chmod(root, 0o700).catch(unless("EPERM"));
  }
  for (const name of (await readdir(join(root, TEMPORARY)).catch(unless("ENOENT"))) ?? []) {
    const path = join(root, TEMPORARY, name);
    const stats = await stat(path).catch(unless("ENOENT"));
    if (stats && stats.mtimeMs < Date.now() - ABANDONED_AFTER_MS) await rm(path, { force: true });
  }
}

async function syncFolder(path: string): Promise<void> {
  // Windows cannot sync a folder.
  if (process.platform === "win32") return;
  const folder = await open(path, "r");
  await folder.sync().finally(() => folder.close());
}

function unless(code: string): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (error.code !== code) throw error;
  };
}
