import { once } from "node:events";
import { createServer } from "node:http";
import { fromBinary } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { RunJobRequestSchema } from "../../gen/tocsin/v1/job_service_pb.js";
import { button, see } from "../console/jobs-support.js";
import { startSecuredSidecar } from "../support/secrets.js";
import { startApp } from "./support.js";

const UNSURE = /may or may not have worked/;
const RYE = { id: "rye", schedule: { cron: { expression: "@yearly" } }, payload: { shop: "market" } };

async function draftForThePier(page) {
  await page.getByRole("link", { name: "New job" }).click();
  await page.getByLabel("Id", { exact: true }).fill("rye");
  await button(page, "pier").click();
  // Its schedule must not come due while the test counts fires.
  await page.getByLabel("Start", { exact: true }).fill("2090-01-01 00:00");
}

test("on an embedded scheduler: create, simulate, confirm, fire, fail and recover, seen live", async () => {
  const { page, signIn, confirm, passwordDialog, fires, call } = await startApp();
  // With no poll, only Watch can bring news.
  await page.addInitScript(() => {
    const { setInterval } = window;
    window.setInterval = (action, ms) => (ms > 1000 ? 0 : setInterval(action, ms));
  });
  await signIn("writer");
  await see(page, "Standing orders: 0");
  await draftForThePier(page);
  await button(page, "Simulate").click();
  await see(page, "Would order");
  await button(page, "Create job").click();
  await confirm();
  await page.waitForURL("/job?id=rye");
  await see(page, "Standing orders: 1");
  await button(page, "Pause").click();
  await see(page, "Standing orders: 0");

  const runs = async () => (await call("FireService/ListFires", { jobId: "rye" })).fires ?? [];
  const before = await fires();
  await button(page, "Run now").click();
  await button(passwordDialog, "Not now").click();
  await expect.poll(() => button(page, "Run now").getAttribute("aria-disabled")).toBe("false");
  await button(page, "Run now").click();
  await confirm("a guess");
  await see(page, "Running rye failed: the confirmation was not accepted");
  expect(await fires()).toEqual(before);
  await button(page, "Run now").click();
  await confirm();
  await see(page, /The pier's till did not answer/);

  const [failed] = await runs();
  await page.goto(`/fire?id=${failed.id}`);
  await button(page, "Retry").click();
  await confirm();
  await see(page, "67 loaves for the pier");
  expect((await runs())[0]).toMatchObject({ id: failed.id, attempt: 2, state: "FIRE_STATE_DONE" });

  await page.goto("/fires");
  // The page's first reads, and the one when its stream opens, could explain two of these.
  for (const id of ["first", "second", "third"]) {
    await call("SchedulerService/Arm", { bundles: [{ source: "oven", claims: [{ id, ttlSeconds: 0 }] }] });
    await see(page, id);
  }

  // The screens' own dialog is modal, so it must make way for the app's.
  await page.goto("/job?id=rye");
  await button(page, "Delete…").click();
  await button(page, "Delete").click();
  await passwordDialog.waitFor();
  expect(await page.locator(".tocsin dialog[open]").count()).toBe(0);
  await button(passwordDialog, "Not now").click();
  await button(page, "Delete").click();
  await confirm();
  await see(page, "No jobs yet");
});

test("in front of a sidecar, with replies dropped, nothing is done twice", async () => {
  const sidecar = await startSecuredSidecar();
  const { page, allowErrors, signIn, confirm, call } = await startApp({ sidecar });
  allowErrors(/net::ERR_|status of 40[09]/);
  const runs = async () => (await call("FireService/ListFires", { jobId: "rye" })).fires;
  const requestIds = [];
  let isDropping = false;
  await page.route(/\/(PutJob|ApplyJobs|RunJob|RecoverFire|SimulateJob)$/, async (route) => {
    const request = route.request();
    if (request.url().endsWith("/RunJob")) {
      requestIds.push(fromBinary(RunJobRequestSchema, request.postDataBuffer()).requestId);
    }
    const response = await route.fetch();
    // A demand for the password gets through, so that what is lost is the reply to the call that counts.
    await (isDropping && response.status() !== 403 ? route.abort() : route.fulfill({ response }));
  });
  async function loseReply(label) {
    isDropping = true;
    await button(page, label).click();
    await confirm();
    await see(page, UNSURE);
    isDropping = false;
    await button(page, "Dismiss").click();
  }
  await signIn("writer");
  await draftForThePier(page);
  isDropping = true;
  await button(page, "Simulate").click();
  await see(page, /cannot be reached/);
  isDropping = false;
  await button(page, "Simulate").click();
  await see(page, "Would order");

  await loseReply("Create job");
  await button(page, "Create job").click();
  await confirm();
  await page.waitForURL("/job?id=rye");
  expect((await call("JobService/GetJob", { id: "rye" })).job.revision).toBe(1);

  await loseReply("Run now");
  await page.reload();
  await button(page, "Run now").click();
  await confirm();
  await see(page, /^Fired rye once, at /);
  expect(requestIds[0]).not.toBe("");
  expect(requestIds).toEqual(Array(4).fill(requestIds[0]));
  await see(page, /The pier's till did not answer/);

  await page.goto(`/fire?id=${(await runs())[0].id}`);
  isDropping = true;
  await button(page, "Retry").click();
  await confirm();
  await see(page, "67 loaves for the pier");
  expect(await runs()).toMatchObject([{ attempt: 2, state: "FIRE_STATE_DONE" }]);
});

test("no write gets past the password, the reader's role, the public's, or the app's origin", async () => {
  const { url, page, signIn, post, proof, call, fires } = await startApp();
  await signIn("writer");
  await call("JobService/PutJob", { job: RYE });
  const WRITES = {
    "JobService/RunJob": { id: "rye" },
    "JobService/StartBatch": { jobId: "rye", count: 2 },
    "JobService/PutJob": { job: { ...RYE, description: "changed" } },
    "JobService/BackfillJob": { id: "rye", startAt: "2020-01-01T00:00:00Z", endAt: "2021-01-01T00:00:00Z" },
    "FireService/RecoverFires": { all: true },
    "FireService/ResumeTopic": { topic: "jobs" },
    "FireService/LimitTopic": { topic: "jobs", maxInFlight: 0 },
    "JobService/DeleteJob": { id: "rye" },
    "SchedulerService/Arm": { bundles: [{ source: "s", claims: [{ id: "c", ttlSeconds: 0 }] }] },
  };
  const statuses = (headers) =>
    Promise.all(Object.entries(WRITES).map(async ([rpc, data]) => (await post(rpc, data, headers)).status()));
  expect(new Set(await statuses({}))).toEqual(new Set([403]));
  for (const rpc of ["JobService/BackfillJob", "FireService/RecoverFires"]) {
    expect((await post(rpc, { ...WRITES[rpc], dryRun: true })).status(), rpc).toBe(200);
  }
  expect((await post("JobService/ApplyJobs", { jobs: [{ ...RYE, description: "changed" }] })).status()).toBe(501);

  // Another port is another origin but the same site, so the browser sends the cookie. PauseJob takes no password.
  const other = createServer((_, response) => response.setHeader("content-type", "text/html").end("<body>"));
  await once(other.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void other.close().closeAllConnections());
  const foreign = await page.context().newPage();
  await foreign.goto(`http://127.0.0.1:${other.address().port}`);
  const pause = `${url}/api/tocsin/tocsin.v1.JobService/PauseJob`;
  const outcomes = await foreign.evaluate(async (address) => {
    const send = (init) => fetch(address, { method: "POST", credentials: "include", body: '{"id":"rye"}', ...init });
    const headers = { "content-type": "application/json" };
    const sent = await Promise.allSettled([send({ headers }), send({ headers, mode: "no-cors" })]);
    return sent.map(({ status, value }) => value?.type ?? status);
  }, pause);
  expect(outcomes).toEqual(["rejected", "opaque"]);
  await foreign.setContent(
    `<form method="post" enctype="text/plain" action="${pause}"><button name='{"id":"rye","x":"' value='"}'>Go`,
  );
  const [answer] = await Promise.all([foreign.waitForResponse(pause), button(foreign, "Go").click()]);
  expect(await answer.request().headerValue("cookie")).toMatch(/^session=/);
  expect([answer.status(), await answer.text()]).toEqual([403, expect.stringContaining("another origin")]);
  await foreign.close();

  await button(page, "Sign out writer").click();
  await page.getByRole("link", { name: "Sign in" }).waitFor();
  await see(page, "rye");
  expect(new Set(await statuses(proof))).toEqual(new Set([401]));
  expect((await call("JobService/GetJob", { id: "rye" })).job.payload).toBeUndefined();

  await signIn("reader");
  await see(page, "rye");
  expect(await page.getByRole("main").getByRole("button").count()).toBe(0);
  expect(new Set(await statuses(proof))).toEqual(new Set([403]));
  const { job } = await call("JobService/GetJob", { id: "rye" });
  expect([job.revision, job.paused, job.payload, await fires()]).toEqual([1, undefined, RYE.payload, []]);
});
