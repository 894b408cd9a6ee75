import { describe, expect, test } from "vitest";
import { Code, ConnectError, FireState } from "../../client/index.js";
import { startSidecar } from "../support/sidecar.js";
import {
  allFinished,
  eventually,
  firesByClaim,
  freePort,
  gate,
  interceptedClient,
  makeFires,
  numbered,
  quickClient,
  TRANSPORTS,
} from "./rig.js";

describe.each(TRANSPORTS)("over %s", (transport) => {
  test("close finishes what runs, and hands back the rest with no attempt used", async () => {
    const { address } = await startSidecar();
    const client = quickClient({ address, transport });
    const other = quickClient({ address });
    await makeFires(client, numbered(25));
    const finish = gate();
    let runs = 0;
    const handler = () => {
      runs++;
      return finish.opened;
    };
    client.subscribe(handler, { concurrency: 2, maxInFlight: 10 });
    await eventually(() => runs).toBe(2);
    await expect(client.close({ timeout: "soon" })).rejects.toThrow("timeout");
    const closed = client.close();
    expect((await other.scheduler.getStatus({})).subscribers).toBe(1);
    const waiting = async () => (await other.fires.listFires({ state: FireState.WAITING })).fires.length;
    await eventually(waiting).toBe(23);
    finish.open();
    await closed;
    const done = Object.values(await firesByClaim(other)).filter((fire) => fire.state === FireState.DONE);
    expect([runs, done.length]).toEqual([2, 2]);

    const attempts = [];
    other.subscribe((fire) => void attempts.push(fire.attempt));
    await allFinished(other);
    expect(attempts).toEqual(Array(23).fill(1));
  });

  test("closing again and again in a deep backlog costs no fire an attempt", async () => {
    const client = quickClient({ address: (await startSidecar()).address, transport });
    await makeFires(client, numbered(3000));
    const attempts = [];
    for (let round = 1; round <= 10; round++) {
      const handler = (fire) => void (attempts.push(fire.attempt) === round * 170 && subscription.close());
      const subscription = client.subscribe(handler, { maxInFlight: 100 });
      await subscription.closed;
    }
    expect(attempts).toHaveLength(1700);
    client.subscribe((fire) => void attempts.push(fire.attempt), { maxInFlight: 1000 });
    await allFinished(client);
    expect(attempts).toEqual(Array(3000).fill(1));
  });

  test("close gives up on a handler at its timeout, and the fire is offered again", async () => {
    const client = quickClient({ address: (await startSidecar()).address, transport });
    await makeFires(client, ["a"]);
    const started = gate();
    const subscription = client.subscribe((_, context) => new Promise(() => started.open(context)));
    const context = await started.opened;
    await subscription.close({ timeout: "50ms" });
    expect(context.signal.reason.code).toBe(Code.Canceled);
    await eventually(async () => (await firesByClaim(client)).a.state).toBe(FireState.WAITING);
  });

  test("close ends although the server is gone", async () => {
    const sidecar = await startSidecar();
    const client = quickClient({ address: sidecar.address, transport }, { lastAcksMs: 100 });
    await makeFires(client, ["a"]);
    const stopped = gate();
    const subscription = client.subscribe(() => sidecar.stop("SIGKILL").then(stopped.open), { onError() {} });
    await stopped.opened;
    await subscription.close();
    await expect(subscription.closed).resolves.toBeUndefined();
  });

  test("a signal closes a subscription, also one that was never live", async () => {
    const client = quickClient({ address: `127.0.0.1:${await freePort()}`, transport });
    const stop = new AbortController();
    const subscription = client.subscribe(() => {}, { signal: stop.signal, onError: () => stop.abort() });
    await subscription.closed;
    await expect(subscription.ready).rejects.toMatchObject({ code: Code.Canceled });
    await client.subscribe(() => {}, { signal: stop.signal }).closed;
  });
});

test("close waits for fires that are still on their way, and hands them back", async () => {
  const { address } = await startSidecar();
  const other = quickClient({ address });
  const drained = gate();
  const client = interceptedClient(address, (next) => async (request) => {
    const response = await next(request);
    if (request.method.name === "Drain") setTimeout(drained.open, 50);
    async function* delayed() {
      for await (const message of response.message) {
        if (message.fires.length > 0) await drained.opened;
        yield message;
      }
    }
    return response.stream ? { ...response, message: delayed() } : response;
  });
  const subscription = client.subscribe(() => {});
  await subscription.ready;
  await makeFires(other, numbered(5));
  const states = async () => Object.values(await firesByClaim(other)).map((fire) => [fire.state, fire.attempt]);
  await eventually(states).toEqual(Array(5).fill([FireState.DELIVERED, 1]));
  await subscription.close();
  expect(await states()).toEqual(Array(5).fill([FireState.WAITING, 0]));
});

test("where Drain fails, close still finishes what runs and lets go of the rest", async () => {
  const { address } = await startSidecar();
  const refused = gate();
  const client = interceptedClient(address, (next) => (request) => {
    if (request.method.name !== "Drain") return next(request);
    refused.open();
    throw new ConnectError("no such stream", Code.NotFound);
  });
  await makeFires(client, numbered(25));
  const started = gate();
  const handler = () => {
    started.open();
    return refused.opened;
  };
  const subscription = client.subscribe(handler, { concurrency: 2, maxInFlight: 10 });
  await started.opened;
  await subscription.close();
  const count = async (state) => (await client.fires.listFires({ state })).fires.length;
  expect(await count(FireState.DONE)).toBe(2);
  await eventually(() => count(FireState.WAITING)).toBe(23);
});

test("close drains a stream whose first message has not arrived", async () => {
  const { address } = await startSidecar();
  const closing = gate();
  const client = interceptedClient(address, (next) => async (request) => {
    const response = await next(request);
    if (response.stream) await closing.opened;
    return response;
  });
  await makeFires(client, ["a"]);
  const subscription = client.subscribe(() => {});
  await eventually(async () => (await firesByClaim(client)).a.state).toBe(FireState.DELIVERED);
  const closed = subscription.close();
  closing.open();
  await closed;
  expect((await firesByClaim(client)).a).toMatchObject({ state: FireState.WAITING, attempt: 0 });
});
