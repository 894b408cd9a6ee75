import { expect, onTestFinished, test } from "vitest";
import { createClient } from "../../client/index.js";
import { startServer, T } from "../support/server.js";

const HOUR = 3_600_000;
const TRACE = "0af7651916cd43dd8448eb211c80319c";
const trace = (span) => `00-${TRACE}-${String(span).padStart(16, "0")}-01`;
const bundle = (source) => ({ source, claims: [{ id: "c", expiresAt: T }] });
const schedule = { every: { interval: "1h" } };

async function start(transport = "connect") {
  const server = await startServer();
  const client = createClient({ address: server.url, transport });
  onTestFinished(() => client.close());
  const firedTraces = async (nowMs) => {
    const { fired } = await server.tick(nowMs);
    return Object.fromEntries(fired.map((fire) => [fire.deadline?.source ?? fire.job.id, fire.traceparent]));
  };
  return { server, client, firedTraces };
}

test.each(["connect", "grpc-js"])("concurrent arms each keep their own trace, over %s", async (transport) => {
  const { client, firedTraces } = await start(transport);
  const wanted = { a: trace(1), b: "", c: trace(2), d: trace(1), e: "" };
  await Promise.all(
    Object.entries(wanted).map(([source, value]) => client.arm(bundle(source), { traceparent: value || undefined })),
  );
  expect(await firedTraces(T)).toEqual(wanted);
});

test("a document takes a trace, and arming a pending deadline again keeps the first", async () => {
  const { client, firedTraces } = await start();
  const document = { source: "s", claims: [{ id: "c", expiresAt: new Date(T).toISOString() }] };
  await client.armDocument(document, { traceparent: trace(1) });
  await client.armDocument(document, { traceparent: trace(2) });
  expect(await firedTraces(T)).toEqual({ s: trace(1) });
});

test("an invalid trace is ignored, and a later version is read as far as it is known", async () => {
  const { client, firedTraces } = await start();
  const invalid = [
    "nonsense",
    trace(1).toUpperCase(),
    trace(0),
    trace(1).replace(TRACE, "0".repeat(32)),
    trace(1).replace("00", "ff"),
    `${trace(1)}-more`,
    `${trace(1)}, ${trace(2)}`,
    `${trace(1)}\r\nx: y`,
    "é😀",
    "a".repeat(100_000),
  ];
  await Promise.all(invalid.map((traceparent, at) => client.arm(bundle(`s${at}`), { traceparent })));
  await client.arm(bundle("later"), { traceparent: `${trace(1).replace("00", "01")}-more` });
  const ignored = Object.fromEntries(invalid.map((_, at) => [`s${at}`, ""]));
  expect(await firedTraces(T)).toEqual({ ...ignored, later: trace(1) });
});

test("a job's fires carry the trace of its last change, and a manual run its own", async () => {
  const { client, firedTraces } = await start();
  await client.putJob({ id: "put", schedule }, { traceparent: trace(1) });
  const { job } = await client.putJob({ id: "put", schedule }, { traceparent: trace(2) });
  const jobs = [{ id: "applied", schedule: job.schedule }];
  await client.jobs.applyJobs({ jobs }, { headers: { traceparent: trace(3) } });
  expect(await firedTraces(T + HOUR)).toEqual({ put: trace(1), applied: trace(3) });

  await client.putJob({ id: "put", schedule, description: "changed" }, { traceparent: trace(4) });
  expect(await firedTraces(T + 2 * HOUR)).toEqual({ put: trace(4), applied: trace(3) });
  const { fire } = await client.jobs.runJob({ id: "put" }, { headers: { traceparent: trace(5) } });
  expect(fire.traceparent).toBe(trace(5));
});

test("a job's handler sees the trace", async () => {
  const { server, client } = await start();
  await client.putJob({ id: "j", schedule }, { traceparent: trace(1) });
  await server.tick(T + HOUR);
  const run = await new Promise((resolve) => client.subscribe({ byId: { j: resolve } }));
  expect(run.traceparent).toBe(trace(1));
});
