import { describe, expect, test } from "vitest";
import { Code, FireState } from "../../client/index.js";
import { startSidecar } from "../support/sidecar.js";
import {
  allFinished,
  eventually,
  firesByClaim,
  freePort,
  gate,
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
    finish.open();
    await closed;
    const done = Object.values(await firesByClaim(other)).filter((fire) => fire.state === FireState.DONE);
    expect([runs, done.length]).toEqual([2, 2]);

    const attempts = [];
    other.subscribe((fire) => void attempts.push(fire.attempt));
    await allFinished(other);
    expect(attempts).toEqual(Array(23).fill(1));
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
