import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request as httpRequest } from "node:http";
import { buffer } from "node:stream/consumers";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { bundle } from "../support/bundle.js";
import { startServer } from "../support/server.js";
import { button, see } from "./jobs-support.js";
import { openPage } from "./support.js";

// With `show`, the host has no router and no links, and its dialog is the browser's prompt. With `showRouted` it keeps
// the place and its filters, and asks with plain buttons.
const HOST = `
  import { createElement as h, useState } from "react";
  import { createRoot } from "react-dom/client";
  import * as tocsin from "tocsin/react";
  const confirm = async ({ reason, method }) => prompt(method + ": " + reason) ?? undefined;
  const slots = {
    Result: ({ fire, children }) => h("div", null, "Result of " + fire.timer.value.id, children),
    PayloadEditor: ({ topic, onChange, children }) =>
      h("div", null, h("button", { type: "button", onClick: () => onChange('"' + topic + '"') }, "Fill in"), children),
  };
  function Routed({ start }) {
    const [place, setPlace] = useState(start);
    const [answer, setAnswer] = useState();
    const links = { href: (to) => "#" + JSON.stringify(to), navigate: (href) => setPlace(JSON.parse(href.slice(1))) };
    const ask = () => new Promise((resolve) => setAnswer(() => resolve)).finally(() => setAnswer());
    const screen = { jobs: tocsin.JobList, fires: tocsin.FireList, fire: tocsin.FireDetail }[place.screen];
    return h(tocsin.TocsinProvider, { baseUrl: "/a", links, confirm: ask },
      h(screen, { id: place.id, filters: place.filters ?? {} }),
      answer && h("button", { onClick: () => answer() }, "Decline"),
      answer && h("button", { onClick: () => answer("sésame") }, "Prove"));
  }
  window.showRouted = (start) => createRoot(document.getElementById("root")).render(h(Routed, { start }));
  window.show = (panes) =>
    createRoot(document.getElementById("root")).render(
      panes.map(([name, screen, props]) =>
        h("section", { key: name, "aria-label": name, style: name === "b" ? { "--tocsin-text": "rgb(1, 2, 3)" } : {} },
          h(tocsin.TocsinProvider, { baseUrl: "/" + name, confirm, slots }, h(tocsin[screen], props))),
      ),
    );
`;
const REASON = "Señor, your password?";
const job = (id) => ({ job: { id, schedule: { cron: { expression: "@yearly" } } } });

const files = {
  "/": '<!doctype html><link rel="icon" href="data:,"><link rel="stylesheet" href="/s.css"><div id="root"></div><script type="module" src="/app.js"></script>',
};
beforeAll(async () => {
  files["/app.js"] = (await bundle(HOST)).code;
  files["/s.css"] = readFileSync("dist/ui/react/styles.css");
});

/** A host in front of the servers a and b. The RPCs in `guarded` need the proof "sésame"; `calls` lists their calls. */
async function startHost() {
  const servers = { a: await startServer(), b: await startServer() };
  const guarded = new Set();
  const calls = [];
  const host = createServer(async (request, response) => {
    if (request.url in files) {
      const type = { "/": "html", "/s.css": "css", "/app.js": "javascript" }[request.url];
      return response.writeHead(200, { "content-type": `text/${type}; charset=utf-8` }).end(files[request.url]);
    }
    const [, name, service, method] = request.url.split("/");
    const body = await buffer(request);
    const proof = request.headers["tocsin-confirmation"];
    if (guarded.has(method)) calls.push({ body: body.toString("hex"), proof });
    if (guarded.has(method) && proof !== encodeURIComponent("sésame")) {
      response.writeHead(403, { "content-type": "application/json", "tocsin-confirm": encodeURIComponent(REASON) });
      return response.end(JSON.stringify({ code: "permission_denied", message: "not confirmed" }));
    }
    const options = { method: "POST", headers: { "content-type": request.headers["content-type"] } };
    const onward = httpRequest(`${servers[name].url}/${service}/${method}`, options, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    onward.on("error", () => response.destroy()).end(body);
    response.on("close", () => onward.destroy());
  });
  await once(host.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void host.close().closeAllConnections());
  const { page, allowErrors } = await openPage(`http://127.0.0.1:${host.address().port}`);
  allowErrors(/status of 403/);
  await page.goto("/");
  return { ...servers, page, guarded, calls, show: (...panes) => page.evaluate((list) => window.show(list), panes) };
}

test("two providers keep their data, filters, toasts and colours apart", async () => {
  const { a, b, page, show } = await startHost();
  await Promise.all([a.call("PutJob", job("audit")), b.call("PutJob", job("billing"))]);
  await show(["a", "JobList"], ["b", "JobList"]);
  const [left, right] = ["a", "b"].map((name) => page.getByRole("region", { name, exact: true }));
  await button(left, "Run now").click();
  await see(left, "Fired audit.");
  await see(right, "billing");
  expect(await right.getByText("audit").count()).toBe(0);
  expect((await b.call("ListFires")).fires).toEqual([]);

  await left.getByLabel("Search by id").fill("none");
  await see(left, "No job matches");
  expect(await right.getByLabel("Search by id").inputValue()).toBe("");
  expect(new URL(page.url()).search).toBe("");
  expect(await page.getByRole("link").count()).toBe(0);
  const colour = (pane) => pane.locator("h1").evaluate((heading) => getComputedStyle(heading).color);
  expect([await colour(left), await colour(right)]).toEqual(["rgb(27, 28, 39)", "rgb(1, 2, 3)"]);
});

test("a demand is put to the host once, and the same request is repeated with the proof", async () => {
  const { a, page, show, guarded, calls } = await startHost();
  await a.call("PutJob", job("audit"));
  guarded.add("RunJob");
  await show(["a", "JobList"]);
  const asked = [];
  const answers = [undefined, "sésame", "wrong"];
  page.on("dialog", (dialog) => {
    const answer = answers[asked.push(dialog.message()) - 1];
    return answer === undefined ? dialog.dismiss() : dialog.accept(answer);
  });

  await button(page, "Run now").click();
  await expect.poll(() => asked).toEqual([`RunJob: ${REASON}`]);
  await expect.poll(() => button(page, "Run now").getAttribute("aria-disabled")).toBe("false");
  expect([calls.splice(0).length, await button(page, "Dismiss").count()]).toEqual([1, 0]);

  await button(page, "Run now").click();
  await see(page, "Fired audit.");
  const [first, ...repeats] = calls.splice(0);
  expect(repeats).toEqual([{ body: first.body, proof: "s%C3%A9same" }]);

  await button(page, "Run now").click();
  await see(page, "Running audit failed: not confirmed");
  expect([asked.length, calls.length]).toEqual([3, 2]);
  expect((await a.call("ListFires")).fires).toHaveLength(1);
});

test("a demand on a read is an error, and opens no dialog", async () => {
  const { page, show, guarded } = await startHost();
  const asked = [];
  page.on("dialog", (dialog) => asked.push(dialog.dismiss()));
  guarded.add("ListJobs").add("Watch");
  await show(["a", "JobList"]);
  await see(page.getByRole("alert"), "not confirmed");
  expect(asked).toEqual([]);
});

test("the slots wrap the defaults, and a builder with nowhere to go starts afresh", async () => {
  const { a, b, page, show } = await startHost();
  await b.call("PutJob", job("billing"));
  const { fire } = await b.call("RunJob", { id: "billing" });
  await b.call("Ack", { acks: [{ fireId: fire.id, result: { rows: 3 } }] });
  await show(["a", "JobBuilder"], ["b", "FireDetail", { id: fire.id }]);
  await see(page, /Result of billing.*"rows": 3/s);

  await page.getByLabel("Id", { exact: true }).fill("audit");
  await page.getByLabel("Topic", { exact: true }).fill("mail");
  await button(page, "Fill in").click();
  await button(page, "Create job").click();
  await see(page, "Saved audit.");
  expect((await a.call("GetJob", { id: "audit" })).job.payload).toBe("mail");
  expect(await page.getByLabel("Id", { exact: true }).inputValue()).toBe("");
});

test("a host's own element can ask for a confirmation over a dialog of the screens", async () => {
  const { a, page, guarded } = await startHost();
  await a.call("PutJob", job("audit"));
  guarded.add("DeleteJob");
  await page.evaluate(() => window.showRouted({ screen: "jobs" }));
  await button(page, "Delete…").click();
  await button(page, "Delete").click();
  await button(page, "Decline").click();
  await button(page, "Delete").click();
  await button(page, "Prove").click();
  await see(page, "Deleted audit.");
});

test("a host's router leads back from a fire to its list, as that was filtered", async () => {
  const { a, page } = await startHost();
  await a.call("PutJob", job("audit"));
  await a.call("RunJob", { id: "audit" });
  await page.evaluate(() => window.showRouted({ screen: "fires", filters: { state: "waiting" } }));
  await page.getByRole("link", { name: "audit" }).click();
  await page.getByRole("link", { name: "Fires" }).click();
  expect(await page.getByLabel("State").inputValue()).toBe("waiting");
});

test("PublicJobs opens a job's history in place if the host has no page for it", async () => {
  const { a, page, show } = await startHost();
  await a.call("PutJob", job("audit"));
  await a.call("RunJob", { id: "audit" });
  await show(["a", "PublicJobs"]);
  await button(page, "History of audit").click();
  await see(page.getByRole("table", { name: "History" }), "Manual run");
  await button(page, "All jobs").click();
  await page.getByRole("table", { name: "Jobs" }).waitFor();
});
