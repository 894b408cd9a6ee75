import { Level } from "level";
import { deadlines } from "../../../dist/server/store/level/tables.js";

const KEYS_PER_ITEM = 2;

/** The limit: Tocsin's own keys and values, written in this process with no RPC, rule or look for a duplicate. */
export async function open(folder) {
  const db = new Level(folder, { writeBufferSize: 16 * 1024 * 1024 });
  await db.open();
  let gathering;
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
      gathering.put(key, deadlines.encode(record)).put(deadlines.timeEntry(record, key), "");
    }
    return lastWrite;
  }

  return {
    armBatch,
    armOne: (item) => armBatch([item]),
    pending: async () => (await db.keys().all()).length / KEYS_PER_ITEM,
    close: () => db.close(),
  };
}
