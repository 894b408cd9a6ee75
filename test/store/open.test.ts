import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { openStore } from "../../server/store/open.js";
import { freePort } from "../support/server-process.mjs";

/** Why `location` does not open, from an empty working directory that must stay empty. */
async function refusalOf(location) {
  const [home, folder] = [process.cwd(), mkdtempSync(join(tmpdir(), "tocsin-open-"))];
  process.chdir(folder);
  onTestFinished(() => {
    process.chdir(home);
    rmSync(folder, { recursive: true });
  });
  const message = await openStore(location, "--store", silentLogger).then(
    (store) => store.close(),
    (error) => error.message,
  );
  expect(readdirSync(folder)).toEqual([]);
  expect(message).not.toContain("hunter2");
  return message;
}

test.each(["URL\n", "URL\r\n", "\ufeffURL", " URL ", "\nURL\n\n"])("%j is the URL itself", async (form) => {
  const port = await freePort();
  const url = `postgres://me:hunter2@127.0.0.1:${port}/app?schema=timers`;
  expect(await refusalOf(form.replace("URL", url))).toContain(`127.0.0.1:${port}/app (schema timers) cannot be opened`);
});

test.each([
  '"postgres://me:hunter2@127.0.0.1/app"',
  "jdbc:postgresql://127.0.0.1/app?password=hunter2",
  "TOCSIN_STORE=postgres://me:hunter2@127.0.0.1/app",
  "postgres:/me:hunter2@127.0.0.1/app",
  "host=127.0.0.1 password=hunter2",
  "Server=127.0.0.1;Password=hunter2",
])("%j is not taken for a directory", async (location) => {
  expect(await refusalOf(location)).toMatch(/^--store: looks like a database's address/);
});
