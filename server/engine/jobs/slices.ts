import { setImmediate } from "node:timers/promises";

const SLICE_MS = 10;
/** So that a short list never waits, whatever the machine is busy with. */
const LEAST_SLICE = 16;

/** As `map`, but lets the event loop turn every few milliseconds. What one job costs depends on its schedule. */
export async function inSlices<T, Result>(
  items: readonly T[],
  work: (item: T, index: number) => Result,
): Promise<Result[]> {
  const results: Result[] = [];
  let startMs = performance.now();
  for (const [index, item] of items.entries()) {
    if (index >= LEAST_SLICE && performance.now() - startMs > SLICE_MS) {
      await setImmediate();
      startMs = performance.now();
    }
    results.push(work(item, index));
  }
  return results;
}
