import { expect, onTestFinished, test, vi } from "vitest";
import { parseSchedule } from "../../core/schedule/index.js";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { times } from "../store/records.js";
import { T } from "../support/server.js";
import { freshStore } from "../support/stores.js";

/** One transaction takes the acks of 128 jobs' fires. */
const COUNT = 300;

async function withDeliveredFires() {
  const store = await (await freshStore()).open();
  const onError = (error) => expect.unreachable(String(error));
  const engine = await Engine.start({ store, clock: new ManualClock(T), onError, countsActivity: false });
  onTestFinished(() => engine.close());
  const schedule = parseSchedule({ at: { time: T + 1 } });
  const jobIds = times(COUNT, (index) => `job-${index}`);
  await Promise.all(jobIds.map((id) => engine.jobs.put({ id, schedule })));
  await engine.tick({ nowMs: T + 1, maxBatch: COUNT });
  const stream = engine.dispatcher.subscribe({ maxInFlight: COUNT });
  const ids = [];
  while (ids.length < COUNT) ids.push(...(await stream.next()).map(({ id }) => id));
  // With no more rounds of delivery, the only transactions are those of the acks.
  engine.dispatcher.stopDelivering();
  await engine.dispatcher.settled();
  const acks = ids.map((fireId, index) =>
    index % 2 === 0 ? { fireId, attempt: 1, resultJson: `${index}` } : { fireId, attempt: 1, error: "down" },
  );
  const expectAllRecordedOnce = async () => {
    const fires = new Map((await store.readFires(ids)).map((fire) => [fire.id, fire]));
    const outcomeOf = ({ state, resultJson, failedAttemptsJson = "[]" }) => ({
      state,
      resultJson,
      failures: JSON.parse(failedAttemptsJson).length,
    });
    expect(ids.map((id) => outcomeOf(fires.get(id)))).toEqual(
      acks.map(({ error, resultJson }) => ({ state: error ? "waiting" : "done", resultJson, failures: error ? 1 : 0 })),
    );
    const jobs = await store.readJobs(jobIds);
    expect(jobs.reduce((sum, job) => sum + job.unfinishedFires, 0)).toBe(COUNT / 2);
  };
  return { engine, store, acks, expectAllRecordedOnce };
}

test("an Ack that takes several transactions records each outcome once, and names the unknown ids in order", async () => {
  const { engine, acks, expectAllRecordedOnce } = await withDeliveredFires();
  const unknown = ["first", "middle", "last"];
  const [first, middle, last] = unknown.map((fireId) => ({ fireId }));
  expect(await engine.fires.ack([first, ...acks, middle, ...acks, last])).toEqual(unknown);
  await expectAllRecordedOnce();
});

test("an Ack that fails after its first transaction can be repeated", async () => {
  const { engine, store, acks, expectAllRecordedOnce } = await withDeliveredFires();
  const commit = engine.transactor.commit.bind(engine.transactor);
  const commits = vi.spyOn(engine.transactor, "commit");
  commits.mockImplementationOnce(commit).mockRejectedValueOnce(new Error("cut off"));
  await expect(engine.fires.ack(acks)).rejects.toThrow("cut off");
  expect((await store.readCounts()).fires.delivered).toBe(COUNT - 128);
  await engine.fires.ack(acks);
  await expectAllRecordedOnce();
});
