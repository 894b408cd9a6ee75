import type { BatchRecord } from "../records.js";

/** Counts a fire of a running batch. The interval runs from now, so downtime causes no burst. */
export function advanceBatch(batch: BatchRecord, fireId: string, retentionMs: number, nowMs: number): BatchRecord {
  const fireIds = [...batch.fireIds, fireId];
  if (fireIds.length < batch.size) return { ...batch, fireIds, dueAtMs: nowMs + batch.intervalMs };
  return { ...batch, fireIds, state: "completed", dueAtMs: nowMs + retentionMs };
}

export function cancelBatch(batch: BatchRecord, retentionMs: number, nowMs: number): BatchRecord {
  return batch.state === "running" ? { ...batch, state: "cancelled", dueAtMs: nowMs + retentionMs } : batch;
}
