import { once } from "node:events";
import { expect, test } from "vitest";
import { RetryLater } from "../../client/index.js";
import { silentLogger } from "../../core/logger.js";
import { TargetWorkers } from "../../host/target-workers.js";

/** Workers that stop when their handlers have ended. */
function rig() {
  const started = [];
  const workers = new TargetWorkers((handler, plan) => {
    const runs = [];
    const run = (name) => {
      runs.push(handler({ topic: `target:${name}` }, { signal: new AbortController().signal }));
      return runs.at(-1);
    };
    started.push({ plan, run });
    return async () => void (await Promise.allSettled(runs));
  }, silentLogger);
  return { workers, started };
}

const endless = (_, { signal }) => once(signal, "abort").then(() => signal.reason.message);
const inline = (name, handler = endless) => ({ name, kind: "command", concurrency: 1, isInline: true, handler });

test("inline targets share workers, a named one has its own, and an edit starts no new one", () => {
  const { workers, started } = rig();
  const many = () => [...Array.from({ length: 250 }, (_, n) => inline(`j${n}`)), { ...inline("n"), isInline: false }];
  workers.update(many());
  workers.update(many());
  expect(started.map(({ plan }) => plan.topics.length)).toEqual([1, 100, 100, 50]);
});

test("a full target takes no other's slot, also across workers, and a stop aborts what outlasts it", async () => {
  const { workers, started } = rig();
  workers.update([inline("slow")]);
  const slow = started[0].run("slow");
  workers.update([inline("slow"), inline("quick", () => "done")]);
  await expect(started[1].run("slow")).rejects.toBeInstanceOf(RetryLater);
  expect(await started[1].run("quick")).toBe("done");
  await workers.close(0);
  expect(await slow).toBe("Tocsin is stopping");
});
