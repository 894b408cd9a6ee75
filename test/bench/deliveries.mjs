import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

const STALL_MS = 60_000;

/** The wall clock, finer than a millisecond. */
export const preciseNowMs = () => performance.timeOrigin + performance.now();

/** Subscribes, and checks that each expected item arrives once and not early, and that nothing else does. */
export async function trackDeliveries(system, goal, onDelivery = () => {}) {
  const dueAtMsById = new Map();
  let deliveredCount = 0;
  let fault;

  const consumer = await system.consume((claimId) => {
    const dueAtMs = dueAtMsById.get(claimId);
    deliveredCount++;
    if (!dueAtMsById.delete(claimId)) fault ??= `${claimId} was delivered twice, or was not due`;
    else if (Date.now() < dueAtMs) fault ??= `${claimId} was delivered early`;
    else onDelivery(dueAtMs);
  }, goal);

  return {
    expect(items) {
      for (const { claimId, dueAtMs } of items) dueAtMsById.set(claimId, dueAtMs);
    },
    /** Resolves once every expected item is delivered and the store has confirmed its ack. */
    async finished(lastDueAtMs) {
      await sleep(Math.max(0, lastDueAtMs - Date.now()));
      let progress = { deliveredCount, atMs: Date.now() };
      while (dueAtMsById.size > 0 || !(await consumer.confirmed())) {
        if (progress.deliveredCount !== deliveredCount) progress = { deliveredCount, atMs: Date.now() };
        assert(Date.now() - progress.atMs < STALL_MS, `stalled, with ${dueAtMsById.size} items undelivered`);
        await sleep(1);
      }
    },
    async close() {
      await consumer.close();
      assert(!fault, fault);
    },
  };
}
