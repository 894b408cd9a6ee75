import { describe, expect, test } from "vitest";
import { Code, ConnectError, FireState, PermanentError } from "../../client/index.js";
import { startSidecar } from "../support/sidecar.js";
import {
  allFinished,
  claimOf,
  eventually,
  FUTURE,
  firesByClaim,
  freePort,
  gate,
  interceptedClient,
  makeFires,
  numbered,
  quickClient,
  startProxy,
  TRANSPORTS,
} from "./rig.js";

describe.each(TRANSPORTS)("over %s", (transport) => {
  test("a subscription waits for a late sidecar, and keeps an ack through its crash", async () => {
    const port = await freePort();
    const client = quickClient({ address: `127.0.0.1:${port}`, transport });
    const codes = new Set();
    const finish = gate();
    let runs = 0;
    const handler = () => {
      runs++;
      return finish.opened;
    };
    const subscription = client.subscribe(handler, { onError: (error) => codes.add(error.code) });
    await eventually(() => codes.size).toBe(1);
    const sidecar = await startSidecar({ port });
    await subscription.ready;
    await makeFires(client, ["a"]);
    await eventually(() => runs).toBe(1);
    await sidecar.stop("SIGKILL");
    finish.open("kept");
    await startSidecar({ port, store: sidecar.store });
    await allFinished(client);
    await subscription.close();
    expect((await firesByClaim(client)).a.result.kind.value).toBe("kept");
    expect({ runs, codes }).toEqual({ runs: 1, codes: new Set([Code.Unavailable]) });
  });

  test("a running handler adopts the attempt that follows a reconnect", async () => {
    const sidecar = await startSidecar();
    const proxy = await startProxy(sidecar.port);
    const direct = quickClient({ address: sidecar.address });
    const finish = gate();
    const ran = [];
    const handler = async (fire) => {
      if (ran.push(claimOf(fire)) > 1) return;
      await finish.opened;
      throw new PermanentError("counts only for the current attempt");
    };
    quickClient({ address: proxy.address, transport }).subscribe(handler, { onError() {} });
    await makeFires(direct, ["a"]);
    await eventually(() => ran).toEqual(["a"]);
    proxy.cut();
    await eventually(async () => (await firesByClaim(direct)).a.attempt).toBe(2);
    await makeFires(direct, ["b"]);
    await eventually(() => ran).toEqual(["a", "b"]);
    finish.open();
    await allFinished(direct);
    expect((await firesByClaim(direct)).a).toMatchObject({ state: FireState.FAILED, attempt: 2 });
    expect(ran).toEqual(["a", "b"]);
  });

  test("a silent connection is replaced", async () => {
    const sidecar = await startSidecar();
    const proxy = await startProxy(sidecar.port);
    const direct = quickClient({ address: sidecar.address });
    const errors = [];
    const client = quickClient({ address: proxy.address, transport }, { silenceMs: 1000 });
    await client.subscribe(() => {}, { onError: (error) => errors.push(error.rawMessage) }).ready;
    const connections = proxy.connections();
    proxy.silence();
    await makeFires(direct, ["a"]);
    await allFinished(direct);
    expect(errors[0]).toContain("silent");
    expect(proxy.connections()).toBeGreaterThan(connections);
  });
});

test("a fire that is redelivered while its ack is unsent does not run again", async () => {
  const sidecar = await startSidecar();
  const proxy = await startProxy(sidecar.port);
  const direct = quickClient({ address: sidecar.address });
  let refusingAcks = true;
  const client = interceptedClient(proxy.address, (next) => async (request) => {
    if (refusingAcks && request.method.name === "Ack") throw new ConnectError("not now", Code.Unavailable);
    return next(request);
  });
  const ran = [];
  client.subscribe((fire) => void ran.push(claimOf(fire)), { onError() {} });
  await makeFires(direct, ["a"]);
  await eventually(() => ran).toEqual(["a"]);
  proxy.cut();
  await eventually(async () => (await firesByClaim(direct)).a.attempt).toBe(2);
  await makeFires(direct, ["b"]);
  await eventually(() => ran).toContain("b");
  refusingAcks = false;
  await allFinished(direct);
  expect(ran).toEqual(["a", "b"]);
});

test("an at-most-once fire is not queued behind a handler that runs on from an earlier stream", async () => {
  const sidecar = await startSidecar();
  const proxy = await startProxy(sidecar.port);
  const direct = quickClient({ address: sidecar.address });
  const fireOf = async (jobId) => (await direct.fires.listFires({ jobId })).fires[0];
  const runOnce = async (id) => {
    await direct.putJob({ id, schedule: { at: { time: FUTURE } }, maxAttempts: 1 });
    await direct.jobs.runJob({ id });
  };
  const finish = gate();
  const ran = [];
  const handler = (fire) => {
    ran.push([fire.timer.value.id, fire.attempt]);
    return finish.opened;
  };
  quickClient({ address: proxy.address }).subscribe(handler, { concurrency: 2, onError() {} });
  await runOnce("old");
  await eventually(() => ran).toHaveLength(1);
  proxy.cut();
  await eventually(async () => (await fireOf("old")).state).toBe(FireState.FAILED);

  await runOnce("fits");
  await eventually(() => ran).toHaveLength(2);
  await runOnce("waits");
  await eventually(() => fireOf("waits")).toMatchObject({
    state: FireState.WAITING,
    attempt: 0,
    retryAt: expect.anything(),
  });
  finish.open();
  await allFinished(direct);
  expect(ran).toEqual(["old", "fits", "waits"].map((id) => [id, 1]));
  expect((await fireOf("fits")).handBacks).toBe(0);
});

test("a backlog is still queued while an aborted handler keeps its slot", async () => {
  const client = quickClient({ address: (await startSidecar()).address });
  const [aborted, finish] = [gate(), gate()];
  const handler = async (fire, { signal }) => {
    if (claimOf(fire) !== "lost") return;
    signal.addEventListener("abort", aborted.open);
    await client.fires.ack({ acks: [{ fireId: fire.id }] });
    await finish.opened;
  };
  client.subscribe(handler, { concurrency: 1, ackTimeout: "3s" });
  await makeFires(client, ["lost"]);
  await aborted.opened;
  await makeFires(client, numbered(5));
  const delivered = async () => (await client.fires.listFires({ state: FireState.DELIVERED })).fires;
  await eventually(delivered).toHaveLength(5);
  finish.open();
  await allFinished(client);
  const handedBack = Object.values(await firesByClaim(client)).filter((fire) => fire.handBacks > 0);
  expect(handedBack).toHaveLength(1);
});
