import { toJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { describe, expect, onTestFinished, test } from "vitest";
import { Code, createClient, createGrpcClient, routeJobs, SchedulerService } from "../../client/index.js";
import { nextFire, tickOnce } from "../../core/schedule/index.js";
import { createScheduler, ManualClock } from "../../host/index.js";
import { createFlowRunner } from "../../integrations/flow/index.js";
import { startServer } from "../support/server.js";
import { FUTURE, quickClient } from "./rig.js";

const SECONDS = 1_893_456_000;
const job = { id: "j", schedule: "0 9 * * *" };
const bundle = (claim) => ({ source: "s", claims: [{ id: "a", ...claim }] });
const remote = async () => quickClient({ address: (await startServer()).url });

async function embedded(options = {}) {
  const scheduler = await createScheduler({ store: "memory", ...options });
  onTestFinished(() => scheduler.close());
  return scheduler;
}

describe.each([
  ["the client", remote],
  ["the embedded scheduler", embedded],
])("%s", (_, open) => {
  test("refuses a slip by name, and the pending deadline stays as it is", async () => {
    const client = await open();
    await client.arm(bundle({ expiresAt: FUTURE }));
    const pending = await client.scheduler.listDeadlines({});
    const slips = [
      [
        () => client.arm(bundle({ expireAt: FUTURE })),
        'claims[0]: "expireAt" is an unknown key; did you mean expiresAt?',
      ],
      [() => client.arm(bundle({ ttl: 5 })), '"ttl" is an unknown key; use id, expiresAt, ttlSeconds, ttlFrom'],
      [() => client.arm({ ...bundle({}), run_id: "r" }), "did you mean runId?"],
      [() => client.arm(bundle({}), { topics: ["t"] }), "did you mean topic?"],
      [() => client.arm(bundle({}), "t"), "pass an object"],
      [() => client.armDocument(bundle({}), { topc: "t" }), "did you mean topic?"],
      [() => client.putJob(job, { expectRevision: 1 }), "did you mean expectedRevision?"],
      [() => client.putJob({ ...job, schedule: { every: { intervall: "1m" } } }), "did you mean interval?"],
      [() => client.close({ timeOut: 1 }), "did you mean timeout?"],
      [() => client.scheduler.cancel({ source: "s", claimId: ["b"] }), "did you mean claimIds?"],
      [() => client.scheduler.arm({ bundles: [bundle({ expireAt: {} })] }), 'bundles[0].claims[0]: "expireAt"'],
      [() => client.scheduler.arm({ bundles: [bundle({ expiresAt: new Date() })] }), "pass a Timestamp"],
      [() => client.scheduler.getStatus({}, { timeout: 5 }), "did you mean timeoutMs?"],
      [() => client.jobs.runJob({ id: "j", requestID: "r" }), "did you mean requestId?"],
      [() => client.jobs.simulateJob({ subject: { case: "job", value: { paylod: {} } } }), "did you mean payload?"],
      [() => client.fires.recoverFire({ fireId: "f", result: { ok: true } }), 'request.result: "ok"'],
      [() => client.arm(bundle({ expiresAt: SECONDS })), "multiply it by 1000 for 2030-01-01T00:00:00Z"],
      [() => client.arm(bundle({ ttlSeconds: 1, ttlFrom: SECONDS + 0.5 })), "looks like seconds"],
      [() => client.putJob({ ...job, endAt: SECONDS }), "endAt: 1893456000 looks like seconds"],
      [() => client.putJob({ ...job, schedule: { at: { time: SECONDS } } }), "looks like seconds"],
      [
        () => client.putJob({ ...job, payload: { to: [{ id: 1234567890123456789n }] } }),
        "payload.to[0].id: 1234567890123456789 is",
      ],
      [() => client.putJob({ ...job, payload: { id: 2 ** 60 } }), "payload.id: 1152921504606847000 is"],
    ];
    for (const [slip, message] of slips) {
      await expect(slip()).rejects.toMatchObject({
        code: Code.InvalidArgument,
        message: expect.stringContaining(message),
      });
    }
    expect(await client.scheduler.listDeadlines({})).toEqual(pending);
    expect((await client.jobs.listJobs({})).jobs).toEqual([]);
  });

  test("takes a document's other keys, a BigInt that fits, and a message that it was given", async () => {
    const client = await open();
    const document = { ...bundle({ expiresAt: FUTURE, subject: "image" }), schemaVersion: 5 };
    expect((await client.armDocument(document)).armedCount).toBe(1);
    const { job: stored } = await client.putJob({ ...job, payload: { id: 2n ** 53n } });
    const { job: edited } = await client.jobs.putJob({ job: { ...stored, description: "d" } });
    expect([edited.description, toJson(ValueSchema, edited.payload)]).toEqual(["d", { id: 2 ** 53 }]);
  });
});

test("every other option object refuses an unknown key", async () => {
  const { url } = await startServer();
  const client = quickClient({ address: url });
  const handler = () => {};
  expect(() => createClient({ adress: url })).toThrow("did you mean address?");
  expect(() => client.subscribe(handler, { topic: "t" })).toThrow("did you mean topics?");
  expect(() => client.fires.watch({ topic: "t" })).toThrow("did you mean topics?");
  expect(() => routeJobs({ byId: { handler } }, { onerror: handler })).toThrow("did you mean onError?");
  await expect(client.subscribe(handler).close({ timeoutMs: 1 })).rejects.toThrow('"timeoutMs" is an unknown key');
  await expect(embedded({ triger: handler })).rejects.toThrow("did you mean trigger?");
  await expect(createFlowRunner({ comand: "flow" })).rejects.toThrow("did you mean command?");
  const hooks = { loadDue: () => [], enqueueFire: handler, persistNextFire: handler };
  await expect(tickOnce(0, { ...hooks, maxbatch: 1 })).rejects.toThrow("did you mean maxBatch?");

  const stock = createGrpcClient(SchedulerService, url);
  onTestFinished(() => stock.close());
  const error = await new Promise((resolve) => stock.cancel({ source: "s", claimId: ["a"] }, resolve));
  expect(error.message).toContain("did you mean claimIds?");
});

test("epoch seconds are no instant, but a manual clock may count up from 0", async () => {
  expect(() => nextFire("0 9 * * *", SECONDS)).toThrow("after: 1893456000 looks like seconds");
  expect(() => new ManualClock(SECONDS)).toThrow("looks like seconds");
  const clock = new ManualClock(0);
  await clock.advance("20d");
  clock.set(clock.nowMs() + 1);
  expect(clock.nowMs()).toBe(20 * 86_400_000 + 1);
});
