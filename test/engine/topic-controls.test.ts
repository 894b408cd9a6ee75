import { expect, test } from "vitest";
import { allowanceOf, rewind, spend } from "../../server/engine/rules/topic-controls.js";
import { Random } from "../simulation/random.js";

test.each([1, 7, 500])("no span holds more than a rate of %i, little of it is lost, and its log is short", (count) => {
  const random = new Random(count);
  const times = [];
  let controls = { rate: { count, perMs: 1000 } };
  for (let nowMs = 0; nowMs < 20_000; nowMs += random.int(0, 4)) {
    const allowance = allowanceOf(controls, 0, nowMs);
    if (allowance.count === 0) {
      expect(allowanceOf(controls, 0, allowance.returnsAtMs - 1).count).toBe(0);
      nowMs = allowance.returnsAtMs;
      expect(allowanceOf(controls, 0, nowMs).count).toBeGreaterThan(0);
      continue;
    }
    const used = Math.min(allowance.count, random.int(1, 3));
    controls = spend(controls, used, nowMs);
    times.push(...Array(used).fill(nowMs));
    expect(controls.recent.length).toBeLessThanOrEqual(51);
  }
  expect(times.slice(count).filter((atMs, index) => atMs - times[index] < 1000)).toEqual([]);
  expect(times.length).toBeGreaterThanOrEqual(19 * count);
});

test("a clock that is set back costs a topic one span of its rate", () => {
  const spent = spend({ rate: { count: 2, perMs: 1000 } }, 2, 86_400_000);
  expect(allowanceOf(rewind(spent, 5000), 0, 5000)).toEqual({ count: 0, returnsAtMs: 6000 });
});
