import { expect, test } from "vitest";
import { parseSchedule } from "../../core/schedule/index.js";
import { times } from "../store/records.js";
import { startServer, T } from "../support/server.js";

const schedule = parseSchedule("* * * * *");

test.each([
  ["small", 600, undefined, 128],
  ["large", 40, JSON.stringify("x".repeat(63_488)), 4],
])(
  "ticks and acks take %s jobs a bounded number at a time, and leave none out",
  async (_, count, payloadJson, room) => {
    const { engine } = await startServer();
    await engine.jobs.apply(times(count, (index) => ({ id: `j${index}`, schedule, payloadJson })));
    const sizes = [];
    engine.transactor.onCommit(({ jobs }) => jobs.length > 0 && sizes.push(jobs.length));
    const expected = times(Math.ceil(count / room), (index) => Math.min(room, count - index * room));
    engine.transactor.clock.set(T + 60_000);
    const fires = [];
    for (let more = true; more; ) {
      const report = await engine.tickAndAssign(1024);
      fires.push(...report.fires);
      more = report.more;
    }
    expect(sizes.splice(0)).toEqual(expected);
    expect(new Set(fires.map(({ job }) => job.id)).size).toBe(count);

    const subscriber = engine.dispatcher.subscribe({ maxInFlight: count });
    await engine.dispatcher.settled();
    expect(subscriber.held.size).toBe(count);
    sizes.length = 0;
    expect(await engine.fires.ack(fires.map(({ id }) => ({ fireId: id, attempt: 1 })))).toEqual([]);
    expect(sizes).toEqual(expected);
    expect(subscriber.held.size).toBe(0);
  },
);
