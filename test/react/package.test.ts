import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { bundle } from "../support/bundle.js";

const node = (type, source) =>
  execFileSync(process.execPath, [`--input-type=${type}`, "--eval", source], { encoding: "utf8" }).trim();

const RENDER = `
  for (const name of ["document", "location", "history", "sessionStorage", "localStorage", "fetch"]) {
    Object.defineProperty(globalThis, name, { get() { throw new Error("touched " + name); } });
  }
  const screens = ["JobList", "JobDetail", "JobBuilder", "PublicJobs", "FireList", "FireDetail", "DeadlineList", "Overview"];
  const Count = () => String(tocsin.useJobs().isLoading && !tocsin.useRunJob().isPending);
  const children = [...screens.map((name) => createElement(tocsin[name], { id: "a" })), createElement(Count)];
  console.log(renderToString(createElement(tocsin.TocsinProvider, { baseUrl: "/tocsin", theme: "dark" }, ...children)));
`;

test.each([
  ["module", "await import"],
  ["commonjs", "require"],
])("a %s loads the library and renders every screen on a server", (type, load) => {
  const html = node(
    type,
    `const { createElement } = ${load}("react");
    const { renderToString } = ${load}("react-dom/server");
    const tocsin = ${load}("tocsin/react");
    ${RENDER}`,
  );
  expect(html.match(/<div class="tocsin" data-tocsin-theme="dark">/g)).toHaveLength(8);
  expect(html).toMatch(/true$/);
});

test("the client and the server load no React", () => {
  const loadsReact = (...entries) =>
    node(
      "commonjs",
      `for (const entry of ${JSON.stringify(entries)}) require(entry);
      console.log(require.resolve("react") in require.cache);`,
    );
  expect([loadsReact("tocsin/client", "tocsin/server"), loadsReact("tocsin/react")]).toEqual(["false", "true"]);
});

test("one hook brings no screen, and the screens bring neither zone rules nor the host's react-query", async () => {
  const options = { external: [/^react(-dom)?($|\/)/] };
  const hook = await bundle('export { TocsinProvider, useJobs } from "tocsin/react";', options);
  const all = await bundle('export * from "tocsin/react";', options);
  const screenFiles = ({ files }) =>
    files.filter((file) => /dist\/ui\/(react\/(jobs|fires|deadlines|overview|parts)|core\/schedule)\//.test(file));
  expect(screenFiles(hook)).toEqual([]);
  expect(screenFiles(all)).not.toEqual([]);
  expect(all.code).not.toContain("Africa/Abidjan");
  expect(all.files.filter((file) => file.includes("node_modules/@tanstack"))).toEqual([]);
});

test("the entry is marked for React Server Components, and bundled packages have their licences", () => {
  expect(readFileSync("dist/ui/react/index.js", "utf8")).toMatch(/^"use client";/);
  const licences = readFileSync("dist/ui/licenses.txt", "utf8");
  expect(readdirSync("dist/ui/vendor")).toEqual(["@tanstack"]);
  for (const name of readdirSync("dist/ui/vendor/@tanstack")) expect(licences).toContain(`@tanstack/${name}`);
});

test("every style is scoped to the root, and every class and variable has the prefix", () => {
  const css = readFileSync("dist/ui/react/styles.css", "utf8").replaceAll(/\/\*.*?\*\//gs, "");
  const selectors = [...css.matchAll(/([^{};]+)\{/g)]
    .map(([, selector]) => selector.trim())
    .filter((selector) => !/^(@|from$|to$)/.test(selector));
  const unscoped = selectors
    .flatMap((list) =>
      list
        .replaceAll(/\([^()]*\)/g, "")
        .replaceAll(/\([^()]*\)/g, "")
        .split(","),
    )
    .filter((selector) => !/^\s*\.tocsin(?![\w-])/.test(selector));
  expect(selectors.length).toBeGreaterThan(100);
  expect(unscoped).toEqual([]);
  expect(selectors.join().match(/\.(?!tocsin)[a-z][\w-]*/g)).toBeNull();
  expect(css.match(/--(?!tocsin-)[\w-]+/g)).toBeNull();
});
