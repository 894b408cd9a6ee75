import { describe, expect, it } from "vitest";
import { MAX_READ_BYTES, MAX_SNAPSHOT_PART, noRecords } from "../../../server/engine/store.js";
import {
  batch,
  deadline,
  everything,
  fire,
  fireId,
  insert,
  job,
  jobFire,
  mark,
  sortRecords,
  times,
  update,
} from "../records.js";
import { AWKWARD } from "./shared.js";

export function testSnapshots(open) {
  describe("a snapshot", () => {
    const manyRecords = () => ({
      deadlines: times(2 * MAX_SNAPSHOT_PART + 1, (n) => deadline({ claimId: `claim-${n}` })),
      fires: [
        ...times(MAX_SNAPSHOT_PART + 1, (n) => fire(fireId(n >> 6, n % 64))),
        ...["done", "failed", "skipped"].map((state, n) => jobFire(fireId(100, n), { state, finishedAtMs: 5 })),
        jobFire(fireId(101), { state: "delivered", attempt: 1, holder: "one", wakeAtMs: 9, ackTimeoutMs: 8 }),
      ],
      jobs: AWKWARD.map((id) => job({ id, dueAtMs: undefined })),
      batches: [batch()],
      marks: AWKWARD.flatMap((name) => [mark({ name }), mark({ scope: name, expiresAtMs: 1 })]),
    });

    it("of an empty store has no parts", async ({ store }) => {
      expect(await store.snapshot()[Symbol.asyncIterator]().next()).toMatchObject({ done: true });
    });

    it("has every record once, as it stood at the start, while transactions go on", async ({ store }) => {
      const records = manyRecords();
      await insert(store, records);
      const seen = noRecords();
      let parts = 0;
      for await (const part of store.snapshot()) {
        const count = Object.values(part).flat().length;
        expect(count).toBeGreaterThan(0);
        expect(count).toBeLessThanOrEqual(MAX_SNAPSHOT_PART);
        for (const kind of Object.keys(seen)) seen[kind].push(...part[kind]);
        if (parts++ > 0) continue;
        const remove = () => undefined;
        await update(store, "deadlines", (t) => t.lockDeadlines([{ source: "source" }]), remove);
        await update(store, "fires", (t) => t.lockFires(records.fires.map(({ id }) => id)), remove);
        await update(store, "jobs", (t) => t.lockJobs(AWKWARD), remove);
        await update(store, "batches", (t) => t.lockBatches(["batch"]), remove);
        await insert(store, { marks: [mark({ scope: "later" })], fires: [fire(fireId(200))] });
      }
      expect(sortRecords(seen)).toEqual(sortRecords(records));
      expect(await everything(store)).toMatchObject({ deadlines: [], jobs: [], fires: [{ id: fireId(200) }] });
    });

    it("stops a part short when payloads and results are large", async ({ store }) => {
      const payloadJson = JSON.stringify("x".repeat(64 * 1024 - 2));
      const records = {
        ...noRecords(),
        jobs: times(70, (n) => job({ id: `job-${n}` }, { payloadJson })),
        fires: times(70, (n) => jobFire(fireId(n), {}, { payloadJson })),
      };
      await insert(store, records);
      for await (const { jobs, fires } of store.snapshot()) {
        expect((jobs.length + fires.length - 1) * payloadJson.length).toBeLessThanOrEqual(MAX_READ_BYTES);
      }
      expect(await everything(store)).toEqual(sortRecords(records));
    });

    it("can be left early any number of times", async ({ store }) => {
      await insert(store, manyRecords());
      for (let n = 0; n < 25; n++) for await (const _ of store.snapshot()) break;
      expect((await everything(store)).batches).toEqual([batch()]);
    });

    it("does not keep the store from closing, and then fails instead of ending", async (context) => {
      const { store } = context;
      await insert(store, manyRecords());
      const parts = store.snapshot()[Symbol.asyncIterator]();
      await parts.next();
      await store.close();
      const readOn = async () => {
        while (!(await parts.next()).done);
      };
      await expect(readOn()).rejects.toMatchObject({ code: "unavailable" });
      context.store = await open();
    });
  });
}
