import { toJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { expect, test } from "vitest";
import { FireState, HandlerError, PermanentError } from "../../client/index.js";
import { startServer } from "../support/server.js";
import { allFinished, FUTURE, gate, interceptedClient, quickClient } from "./rig.js";

async function clientWith(interceptor) {
  const { host } = new URL((await startServer()).url);
  return interceptor ? interceptedClient(host, interceptor) : quickClient({ address: host });
}

/** The fire of a job that has one attempt, once the handler has had it. */
async function handledBy(handler, interceptor?) {
  const client = await clientWith(interceptor);
  const errors = [];
  await client.putJob({ id: "j", schedule: "0 9 * * *", maxAttempts: 1 });
  const { id: fireId } = (await client.jobs.runJob({ id: "j" })).fire;
  client.subscribe({ byId: { j: handler } }, { onError: ({ code }) => errors.push(code) });
  await allFinished(client);
  const { fire } = await client.fires.getFire({ fireId });
  return { ...fire, result: fire.result && toJson(ValueSchema, fire.result), errors };
}

const throwing = (error) => () => Promise.reject(error);

test.each([HandlerError, PermanentError])("the result of a %o is kept", async (Failure) => {
  const fire = await handledBy(throwing(new Failure("no", { result: { exitCode: 3 } })));
  expect(fire).toMatchObject({ state: FireState.FAILED, error: "no", result: { exitCode: 3 }, errors: [] });
});

test("a failure stays one if its result is too large, or the server refuses that", async () => {
  const lost = { state: FireState.FAILED, error: "no", result: undefined, errors: [Code.DataLoss] };
  expect(await handledBy(throwing(new HandlerError("no", { result: "x".repeat(70_000) })))).toMatchObject(lost);
  const refuseResults = (next) => (request) =>
    request.message.acks?.[0].result ? Promise.reject(new ConnectError("result", Code.InvalidArgument)) : next(request);
  expect(await handledBy(throwing(new HandlerError("no", { result: 1 })), refuseResults)).toMatchObject(lost);
});

test("a result keeps a BigInt's digits, and a job's run has the fire's idempotency key", async () => {
  const fire = await handledBy(({ idempotencyKey }) => ({ idempotencyKey, ids: [7n, 1234567890123456789n] }));
  expect(fire.result).toEqual({ idempotencyKey: fire.idempotencyKey, ids: [7, "1234567890123456789"] });
});

test.each([
  [{}, 10],
  [{ concurrency: 3 }, 3],
  [{ concurrency: 8, maxInFlight: 2 }, 2],
])("a subscriber with %j says that it starts %i fires at once", async (options, concurrency) => {
  const sent = gate();
  const client = await clientWith((next) => async (request) => {
    if (!request.stream) return next(request);
    const { value } = await request.message[Symbol.asyncIterator]().next();
    sent.open(value);
    throw new ConnectError("seen", Code.Unavailable);
  });
  client.subscribe({ byId: { a() {}, b() {} } }, { ...options, onError() {} });
  expect(await sent.opened).toMatchObject({ concurrency });
});

test("merged arms each hear what they moved and removed, and no topic keeps the topic", async () => {
  let arms = 0;
  const client = await clientWith((next) => (request) => {
    if (request.method.name === "Arm") arms++;
    return next(request);
  });
  const claims = ["a", "b"].map((id) => ({ id, expiresAt: FUTURE }));
  await Promise.all(["x", "y"].map((source) => client.arm({ source, claims }, { topic: "trials" })));
  expect(await client.arm({ source: "x", claims })).toMatchObject({ unchangedCount: 2, movedCount: 0 });
  arms = 0;
  const results = await Promise.all([
    client.arm({ source: "x", claims }, { topic: "audits" }),
    client.arm({ source: "y", claims: [{ id: "a" }], replace: true }, { topic: "audits" }),
  ]);
  expect(arms).toBe(1);
  expect(results).toMatchObject([
    {
      armedCount: 0,
      unchangedCount: 0,
      movedCount: 2,
      removedCount: 0,
      withdrawnCount: 0,
      skippedCount: 0,
      skipped: [],
    },
    { movedCount: 0, removedCount: 2, skippedCount: 1, skipped: [{ claimId: "a" }] },
  ]);
});
