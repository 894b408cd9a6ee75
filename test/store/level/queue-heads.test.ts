import { expect, it } from "vitest";
import { QueueHead } from "../../../server/store/level/queue-heads.js";
import { Model } from "../model.js";

it("shows the front of an index through any mix of inserts and removals", async () => {
  const random = new Model(3);
  const index = new Set();
  const head = new QueueHead("q");
  const view = {
    keys: async ({ gte }, limit) =>
      [...index]
        .filter((key) => key >= gte)
        .sort()
        .slice(0, limit),
  };
  const remove = (key) => {
    index.delete(key);
    head.remove(key);
  };
  for (let step = 0; step < 300; step++) {
    for (let count = random.pick([0, 3, 700]); count > 0; count--) {
      const key = `q${random.below(3000)}`;
      if (random.below(5) === 0) {
        remove(key);
      } else {
        index.add(key);
        head.add(key);
      }
    }
    const expected = [...index].sort();
    expect(expected.filter((key) => key < head.floor)).toEqual([]);
    const count = random.pick([1, 10, 300, 900]);
    const first = await head.first(view, count);
    expect(first).toEqual(expected.slice(0, count));
    if (random.below(3) > 0) first.forEach(remove);
  }
});
