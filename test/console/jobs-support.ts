import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { createClient } from "../../client/index.js";
import { scratch, startSidecar } from "../support/sidecar.js";

const TOKENS = { write: "w".repeat(40), read: "r".repeat(40) };

/** A job that never fires by itself while a test runs. */
export const yearly = (id, more = {}) => ({ id, schedule: "@yearly", startAt: "2090-01-01T00:00:00Z", ...more });
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const see = (scope, text) => scope.getByText(text, { exact: true }).first().waitFor();

/** A sidecar, a client that may write, and a browser in Berlin with the given role. */
export async function jobsConsole(role = "write") {
  const folder = scratch();
  for (const [name, token] of Object.entries(TOKENS)) writeFileSync(join(folder, name), token);
  const flags = ["--token-file", join(folder, "write"), "--read-token-file", join(folder, "read"), "--public-console"];
  const { address, url } = await startSidecar({ flags });
  const client = createClient({ address, token: TOKENS.write, onError: () => {} });
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  const faults = [];
  onTestFinished(async () => {
    await browser.close();
    await client.close();
    expect(faults).toEqual([]);
  });
  const page = await browser.newPage({ timezoneId: "Europe/Berlin", locale: "en-US" });
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  if (role !== "public")
    await page.addInitScript((token) => sessionStorage.setItem("tocsin.token", token), TOKENS[role]);
  return { page, client, open: (path) => page.goto(url + path) };
}
