import { expect, test } from "vitest";
import { button, see } from "./jobs-support.js";
import { openPage, startConsole } from "./support.js";
import { furnish, tour, violations } from "./tour.js";

function href({ screen, id }) {
  const paths = { overview: "/", newJob: "/jobs/-/new", job: `/jobs/${id}`, editJob: `/jobs/${id}/edit` };
  return { ...paths, fire: `/fires/${id}` }[screen] ?? `/${screen}`;
}

// The themes differ in their colours alone.
const RULES = { light: undefined, dark: ["color-contrast", "link-in-text-block"] };

async function checkBothThemes(page, name) {
  for (const [colorScheme, rules] of Object.entries(RULES)) {
    await page.emulateMedia({ colorScheme });
    expect.soft(await violations(page, rules), `${name}, ${colorScheme}`).toEqual([]);
  }
}

test("axe finds nothing on any screen or dialog, in either theme", { timeout: 300_000 }, async () => {
  const { page, sidecar } = await startConsole({ at: null, role: "write", flags: ["--public-console"] });
  await tour(page, await furnish(sidecar), href, (name) => checkBothThemes(page, name));

  const { page: visitor } = await openPage(sidecar.url);
  await visitor.goto("/jobs");
  await see(visitor, "stocktake");
  await checkBothThemes(visitor, "public jobs");
  await visitor.goto("/deadlines");
  await button(visitor.getByRole("main"), "Sign in").waitFor();
  await checkBothThemes(visitor, "sign-in");
});
