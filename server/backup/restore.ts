import type { Readable } from "node:stream";
import { TocsinError } from "../../core/errors.js";
import { targetTopic } from "../../core/targets.js";
import { systemClock } from "../engine/clock.js";
import { Recounter } from "../engine/jobs/recounter.js";
import { TARGET_SCOPE, targetIn } from "../engine/marks.js";
import { releaseAbandonedFires } from "../engine/revise-fires.js";
import { handBack, lose } from "../engine/rules/delivery.js";
import type { Store } from "../engine/store.js";
import { Transactor } from "../engine/transactor.js";
import { BackupReader, type BackupSummary } from "./backup-reader.js";
import { addCounts, KINDS, noCounts, type RecordCounts, totalOf } from "./format.js";
import { RestoreTarget } from "./restore-target.js";

const TARGETS_PER_PAGE = 100;

export type Step = "checking" | "clearing" | "restoring" | "reading back";
export type OnProgress = (step: Step, recordCount: number) => void;

/** Reads a whole backup, and refuses it with the cause unless every record of it can be restored. */
export async function checkBackup(bytes: Readable, onProgress: OnProgress = () => {}): Promise<BackupSummary> {
  const reader = new BackupReader();
  for await (const _ of reader.parts(bytes)) onProgress("checking", totalOf(reader.counts));
  return reader.summary;
}

/**
 * Fills an empty store, or one that an unfinished restore left. Call `checkBackup` first: a fault that is found
 * here leaves the restore unfinished.
 */
export async function restoreBackup(bytes: Readable, store: Store, onProgress: OnProgress = () => {}): Promise<void> {
  const target = await RestoreTarget.claim(store);
  const removed = noCounts();
  await target.clear((records) => {
    addCounts(removed, records);
    if (totalOf(removed) > 0) onProgress("clearing", totalOf(removed));
  });
  const reader = new BackupReader();
  for await (const part of reader.parts(bytes)) {
    await target.add(part);
    onProgress("restoring", totalOf(reader.counts));
  }
  await readBack(store, reader.counts, onProgress);

  const transactor = new Transactor(store, store.sharing?.clock ?? systemClock);
  // A fire that could not be read when the backup was taken would hold its job back for ever.
  await new Recounter(transactor).recountAll();
  const pactTopics = await pactTopicsIn(store);
  // Their subscriptions were another server's. A shared store would wait out their ack timeouts, of up to a week.
  // A Pact target's fire keeps its attempt: it may have been paid since, which only a delivery finds out, and the
  // executor's journal lets no delivery pay again.
  await releaseAbandonedFires(transactor, (fire, nowMs) =>
    pactTopics.has(fire.topic) ? handBack(fire, 0, nowMs) : lose(fire, "the backup was taken", nowMs),
  );
  await target.release();
}

async function pactTopicsIn(store: Store): Promise<Set<string>> {
  const topics = new Set<string>();
  for (let after: string | undefined, more = true; more; ) {
    const page = await store.listMarks(TARGET_SCOPE, { limit: TARGETS_PER_PAGE, after });
    for (const { name, kind } of page.records.map(targetIn)) if (kind === "pact") topics.add(targetTopic(name));
    [after, more] = [page.records.at(-1)?.name, page.more];
  }
  return topics;
}

async function readBack(store: Store, expected: RecordCounts, onProgress: OnProgress): Promise<void> {
  const found = noCounts();
  for await (const part of store.snapshot()) {
    addCounts(found, part);
    // Less the restore's own mark.
    onProgress("reading back", totalOf(found) - 1);
  }
  found.marks--;
  const kind = KINDS.find((kind) => found[kind] !== expected[kind]);
  if (!kind) return;
  throw new TocsinError(
    "aborted",
    `${kind}: the store holds ${found[kind]} and the backup ${expected[kind]}; stop every server that uses the store, and restore again`,
  );
}
