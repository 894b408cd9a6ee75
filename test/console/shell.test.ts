import { expect, test } from "vitest";
import { FULL_TOKEN } from "../support/secrets.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { startConsole, T } from "./support.js";

const arm = (call, id, ttlSeconds = 60) => call("Arm", { bundles: [{ source: "s", claims: [{ id, ttlSeconds }] }] });

test("learns of a fire from Watch, without the poll", async () => {
  const { page, call, tick } = await startConsole();
  await page.addInitScript(() => {
    const { setInterval } = window;
    window.setInterval = (action, ms) => (ms > 1000 ? 0 : setInterval(action, ms));
  });
  await page.goto("/fires");
  await page.getByText("Live", { exact: true }).waitFor();
  // The refresh that follows the stream's opening could find the first, but not the second too.
  for (const id of ["first", "second"]) {
    await arm(call, id, 0);
    await tick(T);
    await page.getByRole("link", { name: id }).waitFor();
  }
  expect(await page.locator("tbody tr").count()).toBe(2);
});

test("keeps its data while the sidecar is away, and comes back by itself", async () => {
  const { page, sidecar, call, allowErrors } = await startConsole({ at: null, store: scratch() });
  allowErrors(/net::ERR_/);
  await arm(call, "licence", 3600);
  await page.goto("/deadlines");
  await page.getByText("licence").waitFor();
  await sidecar.stop();
  await page.getByText("The sidecar cannot be reached.").waitFor();
  expect(await page.getByText("licence").count()).toBe(1);
  await startSidecar({ store: sidecar.store, port: sidecar.port });
  await page.getByText("Live", { exact: true }).waitFor();
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("signs in from a link, and takes the token out of the address", async () => {
  const { page, call, sidecar } = await startConsole({ role: "none" });
  await arm(call, "licence");
  await page.goto(`/deadlines?q=s#token=${FULL_TOKEN}`);
  await page.getByRole("button", { name: "Cancel licence" }).waitFor();
  expect(page.url()).toBe(`${sidecar.url}/deadlines?q=s`);
});

test("signs in at a shared URL, and out again", async () => {
  const { page, call, sidecar, allowErrors } = await startConsole({ role: "none" });
  allowErrors(/401.*GetSession$/);
  await arm(call, "licence");
  await page.goto("/deadlines?q=s");
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByText("does not accept this token").waitFor();
  await page.getByLabel("Token").fill(` ${FULL_TOKEN} `);
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Cancel licence" }).waitFor();
  expect(page.url()).toBe(`${sidecar.url}/deadlines?q=s`);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByText("This sidecar needs a token.").waitFor();
});

test("offers the read token nothing that writes", async () => {
  const { page, call, tick, subscribe } = await startConsole({ role: "read" });
  await subscribe(() => ({ error: "disk full", permanent: true }));
  await arm(call, "due", 0);
  await arm(call, "licence");
  await tick(T);
  for (const [path, text] of [
    ["/", "disk full"],
    ["/fires", "disk full"],
    ["/fires?state=failed", "Show 1 fire"],
    ["/topics", "Oldest waiting"],
    ["/deadlines", "licence"],
  ]) {
    await page.goto(path);
    await page.getByText(text).waitFor();
    const actions = page.getByRole("button", { name: /Retry|Settle|Discard|Pause|Limits|Cancel|Choose/ });
    expect(await actions.count(), path).toBe(0);
  }
});

test("shows the public only jobs, and a way to sign in", async () => {
  const { page } = await startConsole({ role: "public" });
  await page.goto("/");
  await page.waitForURL("/jobs");
  expect(await page.getByRole("navigation", { name: "Sections" }).getByRole("link").allInnerTexts()).toEqual(["Jobs"]);
  await page.getByRole("link", { name: "Sign in" }).click();
  await page.getByLabel("Token").fill(FULL_TOKEN);
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "New job" }).waitFor();
});

test("follows the system's theme until one is chosen", async () => {
  const { page } = await startConsole({ colorScheme: "dark" });
  const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  await page.goto("/");
  await page.getByLabel("Theme").waitFor();
  expect(await background()).toBe("rgb(15, 16, 22)");
  await page.getByLabel("Theme").selectOption("light");
  await page.reload();
  await expect.poll(background).toBe("rgb(246, 246, 249)");
});
