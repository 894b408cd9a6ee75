import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gunzipSync, gzipSync } from "node:zlib";
import { onTestFinished } from "vitest";
import { writeBackup } from "../../server/backup/write-backup.js";
import { openMemoryStore } from "../../server/store/level/index.js";
import { batch, deadline, fire, fireId, insert, job, jobFire, mark, sortRecords, times } from "../store/records.js";

export const streamOf = (bytes) => Readable.from([bytes]);

/** Closes the store when the test ends. */
export async function opened(opening) {
  const store = await opening;
  onTestFinished(() => store.close());
  return store;
}

/** What format-1.backup.gz holds. */
export function sampleRecords() {
  const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  const payloadJson = JSON.stringify({ text: "long ".repeat(60) });
  return sortRecords({
    deadlines: [
      deadline(),
      deadline({ claimId: 'é\0"\r\n\u2028😀 ', fromManifest: true, watchId: "watch", traceparent }),
    ],
    fires: [
      fire(fireId(1)),
      fire(fireId(1, 1), { state: "done", attempt: 1, answered: true, finishedAtMs: 2000, resultJson: "[1]" }),
      fire(fireId(1, 2), { state: "skipped", skipReason: "rate-limited", finishedAtMs: 1001 }),
      jobFire(fireId(2), { attempt: 2, handBacks: 1, wakeAtMs: 5000, error: "no", traceparent }, { payloadJson }),
      jobFire(fireId(3), { state: "failed", finishedAtMs: 3000 }, { cause: "batch", batchId: "batch", mode: "test" }),
    ],
    jobs: [
      job(
        {
          unfinishedFires: 1,
          runCount: 2,
          plannedAtMs: 1001,
          lastFire: { id: fireId(3), state: "failed", firedAtMs: 1001 },
        },
        { description: "two\nlines", payloadJson, maxRuns: 9, jitterMs: 5 },
      ),
    ],
    batches: [batch({ fireIds: [fireId(3)] })],
    marks: [mark(), mark({ name: "other", value: "", expiresAtMs: 9000 })],
  });
}

export function manyDeadlines(count) {
  return times(count, (n) => deadline({ source: `source-${n % 7}`, claimId: `claim-${n}` }));
}

export async function backupOf(records) {
  const store = await opened(openMemoryStore());
  await insert(store, records);
  return buffer(writeBackup(store, 0).bytes);
}

/** The backup with other lines, and a sound gzip around them. */
export function edited(backup, edit) {
  return gzipSync(edit(gunzipSync(backup).toString()));
}

/** Like `edited`, with the checksum made right again. */
export function resealed(backup, edit) {
  return edited(backup, (original) => {
    const text = edit(original);
    const sha256 = createHash("sha256").update(text.slice(0, text.lastIndexOf("\nend ") + 1));
    return text.replace(/"sha256":"\w+"/, `"sha256":"${sha256.digest("hex")}"`);
  });
}
