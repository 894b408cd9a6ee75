import { setTimeout as sleep } from "node:timers/promises";
import { Level } from "level";
import { FILLER } from "../../../dist/server/store/level/keys.js";
import { deadlines } from "../../../dist/server/store/level/tables.js";

const KEYS_PER_ITEM = 2;

/** The limit: Tocsin's own keys and values, written in this process with no RPC, rule or look for a duplicate. */
export async function open(folder) {
  const db = new Level(folder, { writeBufferSize: 16 * 1024 * 1024 });
  await db.open();
  let gathering;
  let awaited;
  let lastWrite = Promise.resolve();

  // As in Tocsin, what arrives during one synced write shares the next.
  function armBatch(items) {
    if (!gathering) {
      const batch = db.batch();
      gathering = batch;
      lastWrite = lastWrite
        .then(() => new Promise(setImmediate))
        .then(() => {
          gathering = undefined;
          return batch.write({ sync: true });
        });
    }
    for (const { source, claimId, dueAtMs } of items) {
      const record = { source, claimId, fireAtMs: dueAtMs, runId: source, topic: "deadlines", fromManifest: false };
      const key = deadlines.key(record);
      gathering.put(key, deadlines.encode(record)).put(deadlines.timeEntry(record, key), FILLER);
    }
    awaited?.push(...items);
    return lastWrite;
  }

  /** A timer and one synced write for what is due, which any durable delivery needs. Items were armed in order. */
  function consume(onItem) {
    let closing = false;
    async function loop() {
      while (!closing) {
        const waitMs = (awaited[0]?.dueAtMs ?? Date.now() + 1) - Date.now();
        if (waitMs > 0) await sleep(waitMs);
        const batch = db.batch();
        const due = [];
        while (awaited[0]?.dueAtMs <= Date.now()) due.push(awaited.shift());
        for (const { source, claimId } of due) batch.del(deadlines.key({ source, claimId }));
        await batch.write({ sync: true });
        for (const { claimId } of due) onItem(claimId);
      }
    }
    awaited = [];
    const looping = loop();
    return {
      confirmed: () => true,
      close() {
        closing = true;
        return looping;
      },
    };
  }

  return {
    consume,
    armBatch,
    armOne: (item) => armBatch([item]),
    pending: async () => (await db.keys().all()).length / KEYS_PER_ITEM,
    close: () => db.close(),
  };
}
