import { describe, expect, test } from "vitest";
import { Code } from "../../client/index.js";
import { startServer } from "../support/server.js";
import { loseAnswers, quickClient, TRANSPORTS } from "./rig.js";

describe.each(TRANSPORTS)("over %s", (transport) => {
  async function losing(method, count) {
    const server = await startServer();
    const client = quickClient({ address: await loseAnswers(server.url, method, count), transport });
    await client.putJob({ id: "j", schedule: "0 9 * * *" });
    return client;
  }

  test("a run whose answer is lost is made once, and the next call makes another", async () => {
    const client = await losing("RunJob", 2);
    const request = { id: "j" };
    const { fire } = await client.jobs.runJob(request);
    expect((await client.fires.listFires({})).fires.map(({ id }) => id)).toEqual([fire.id]);
    expect((await client.jobs.runJob(request)).fire.id).not.toBe(fire.id);
  });

  test("a batch whose answer is lost is started once", async () => {
    const client = await losing("StartBatch", 1);
    const { batch } = await client.jobs.startBatch({ jobId: "j", count: 2 });
    expect((await client.jobs.listBatches({ jobId: "j" })).batches.map(({ id }) => id)).toEqual([batch.id]);
  });

  test("a backfill whose answer is lost is started once", async () => {
    const client = await losing("BackfillJob", 1);
    const { batch } = await client.jobs.backfillJob({ id: "j", startAt: { seconds: 0n }, endAt: { seconds: 86_400n } });
    expect((await client.jobs.listBatches({ jobId: "j" })).batches.map(({ id }) => id)).toEqual([batch.id]);
  });

  test("with no answer at all, the error gives the id under which to repeat the call", async () => {
    const client = await losing("RunJob", 5);
    const error = await client.jobs.runJob({ id: "j" }).catch((reason) => reason);
    expect(error.code).toBe(Code.Unavailable);
    const [, requestId] = /requestId "(.+)"$/.exec(error.message);
    const { fire } = await client.jobs.runJob({ id: "j", requestId });
    expect((await client.fires.listFires({})).fires.map(({ id }) => id)).toEqual([fire.id]);
  });
});
