import { expect, test } from "vitest";
import { button, see } from "../console/jobs-support.js";
import { furnish, tour, violations } from "../console/tour.js";
import { startSecuredSidecar } from "../support/secrets.js";
import { startApp } from "./support.js";

/** Runs in the page. Takes each side's rules away in turn, and lists what that changes in the other side's elements. */
function leaks() {
  const [sheet] = document.styleSheets;
  const rules = [...sheet.cssRules].map(({ cssText }) => cssText);
  const setRules = (texts) => {
    while (sheet.cssRules.length > 0) sheet.deleteRule(0);
    for (const text of texts) sheet.insertRule(text, sheet.cssRules.length);
  };
  const isTocsins = (text) => /\.tocsin|@keyframes tocsin/.test(text);
  function changes(elements, names, keeps) {
    const read = (element) => {
      const style = getComputedStyle(element);
      return names.map((name) => `${element.localName}.${element.className} ${name}: ${style[name]}`);
    };
    if (elements.length === 0) return [];
    const before = elements.flatMap(read);
    setRules(rules.filter(keeps));
    const after = elements.flatMap(read);
    setRules(rules);
    return [...new Set(before.filter((line, index) => line !== after[index]))];
  }
  const BOX = ["boxSizing", "borderTopWidth", "borderRadius", "backgroundColor", "paddingTop", "marginBottom"];
  const TEXT = ["color", "font", "fontStyle", "fontVariant", "letterSpacing", "textTransform", "colorScheme"];
  const all = [...document.querySelectorAll("html, body, body *")];
  const within = (test) => all.filter((element) => test(element.closest(".tocsin, .tocsin-host"), element));
  const outside = within((edge) => !edge);
  const slotted = within((edge, element) => edge?.matches(".tocsin-host") && edge !== element);
  const inside = within((edge, element) => edge?.matches(".tocsin") && !element.closest("svg"));
  return [
    ...changes(outside, [...BOX, ...TEXT, "display"], (text) => !isTocsins(text)),
    // A slot inherits its text's look from the screen around it.
    ...changes(slotted, [...BOX, "display"], (text) => !isTocsins(text)),
    ...changes(inside, [...BOX, ...TEXT, "display"], (text) => isTocsins(text) || text.startsWith(":root")),
  ];
}

test("on each screen, axe finds nothing and no style leaks out or in", { timeout: 300_000 }, async () => {
  const sidecar = await startSecuredSidecar();
  const [furnished, { page, signIn, passwordDialog }] = await Promise.all([furnish(sidecar), startApp({ sidecar })]);
  async function check(name) {
    expect.soft(await violations(page), name).toEqual([]);
    expect.soft(await page.evaluate(leaks), name).toEqual([]);
  }
  await page.goto("/");
  await see(page, "stocktake");
  await check("public jobs");
  await page.getByRole("link", { name: "Sign in" }).click();
  await page.getByLabel("Account").waitFor();
  await check("sign-in");

  await signIn("writer");
  await page.goto("/newJob");
  await page.getByLabel("Id", { exact: true }).fill("rye");
  await button(page, "market").click();
  await button(page, "Simulate").click();
  await see(page, "212 loaves for the market");
  await check("slots");
  await button(page, "Create job").click();
  await passwordDialog.waitFor();
  await check("password dialog");
  await tour(page, furnished, ({ screen, id }) => `/${screen}${id ? `?id=${id}` : ""}`, check);
});
