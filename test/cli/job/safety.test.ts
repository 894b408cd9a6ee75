import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { noteOf } from "../../../cli/fire-text.js";
import { FireSchema, SkipReason } from "../../../gen/tocsin/v1/fire_pb.js";
import { loseAnswers } from "../../client/rig.js";
import { startServer } from "../../support/server.js";
import { deadAddress, tempFile, tocsin, tocsinJson } from "../command.js";

async function losing(method, count) {
  const server = await startServer();
  await server.call("PutJob", { job: { id: "j", schedule: { cron: { expression: "0 9 * * *" } } } });
  return { server, options: { env: { TOCSIN_ADDRESS: await loseAnswers(server.url, method, count) } } };
}

test("a batch whose answer is lost starts once", async () => {
  const { server, options } = await losing("StartBatch", 1);
  const { batch } = await tocsinJson(["job", "batch", "start", "j", "--count", "2"], options);
  expect((await server.call("ListBatches", { jobId: "j" })).batches).toMatchObject([{ id: batch.id }]);
});

test("a run that gets no answer names the flag that repeats it safely", async () => {
  const { server, options } = await losing("RunJob", 5);
  const { code, stderr } = await tocsin(["job", "run", "j"], options);
  expect([code, stderr]).toEqual([3, expect.stringContaining("may have reached it")]);
  const { stdout } = await tocsin(["job", "run", "j", .../--request-id \S+/.exec(stderr)[0].split(" ")], options);
  const { fires } = await server.call("ListFires");
  expect(fires).toHaveLength(1);
  expect(stdout).toMatch(new RegExp(`^idempotency key +${fires[0].idempotencyKey}$`, "m"));
});

test("--wait outlasts a cut connection", async () => {
  const { server, options } = await losing("GetFire", 1);
  const subscriber = await server.subscribe({});
  const ended = tocsin(["job", "run", "j", "--wait"], options);
  await server.ack(await subscriber.take());
  expect((await ended).code).toBe(0);
});

test.each([
  [["recover", "f", "--result", '{"id": 1234567890123456789}'], "--result.id: 1234567890123456789 is beyond 2^53"],
  [["job", "put", "j", "--every", "1m", "--payload", "[1234567890123456789.0]"], "--payload[0]: 1234567890123456789.0"],
  [["job", "put", "j", "--at", "1893456000"], "looks like seconds since 1970; write it as 2030-01-01T00:00:00Z"],
  [["job", "apply", "jobs:\n  j: {every: 1m, endAt: 1893456000}"], 'endAt: "1893456000" looks like seconds'],
  [["job", "apply", "jobs:\n  j: {every: 1m, jiter: 1s}"], "did you mean jitter?"],
])("%j is refused with advice", async (args, message) => {
  const typed = args.map((arg) => (arg.startsWith("jobs:") ? tempFile("jobs.yaml", arg) : arg));
  expect(await tocsin([...typed, "--address", deadAddress()])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
});

test("a skip for a pause or a new schedule has its name", () => {
  const notes = [SkipReason.PAUSED, SkipReason.RESCHEDULED].map((skipReason) =>
    noteOf(create(FireSchema, { skipReason })),
  );
  expect(notes).toEqual(["paused", "rescheduled"]);
});
