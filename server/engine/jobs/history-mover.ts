import { JOB_MOVE_SCOPE, jobIdKey, jobMoveKey, MarkSet } from "../marks.js";
import type { FireRecord, Mark } from "../records.js";
import { FIRES_PER_TRANSACTION } from "../revise-fires.js";
import { lineageAt, type MoveSource, moved, moveIn, moveMark } from "../rules/rename-job.js";
import type { FireFilter, Page, PageRequest, Store } from "../store.js";
import type { Transactor } from "../transactor.js";

// Moves the finished fires of a renamed job to its new id, a slice in each transaction. The move's mark holds its place,
// so it goes on after a restart, and any replica can do any slice. Until it ends, `listJobFires` shows the fires as if
// they had all been moved, and tally-jobs.ts moves one that is recovered.

const MOVES_PER_STEP = 16;

/** Does one slice of a few moves, and says when to run again. */
export async function moveHistories(transactor: Transactor): Promise<number | undefined> {
  const { records, more } = await transactor.store.listMarks(JOB_MOVE_SCOPE, { limit: MOVES_PER_STEP });
  let hasLeftWork = more;
  for (const mark of records) if (await moveSlice(transactor, mark)) hasLeftWork = true;
  return hasLeftWork ? transactor.clock.nowMs() : undefined;
}

/** Returns whether the move has more to do. */
async function moveSlice(transactor: Transactor, seen: Mark): Promise<boolean> {
  const move = moveIn(seen);
  const [source, ...others] = move.sources as [MoveSource, ...MoveSource[]];
  const range = { limit: FIRES_PER_TRANSACTION, after: source.after };
  const page = await transactor.store.listFires({ jobId: source.id }, range);
  const ids = page.records.filter((fire) => moved(fire, move)).map(({ id }) => id);
  const sources = page.more ? [{ ...source, after: page.records.at(-1)?.id }, ...others] : others;
  return transactor.commit(async (transaction, changes) => {
    const fires = await transaction.lockFires(ids);
    const [mark] = await transaction.lockMarks([seen]);
    // Another replica has done this slice, or the job has been renamed again.
    if (mark?.value !== seen.value) return mark !== undefined;
    for (const before of fires) {
      const after = moved(before, move);
      if (after) changes.fires.push({ before, after });
    }
    changes.marks.push({ before: mark, after: sources.length > 0 ? moveMark({ ...move, sources }) : undefined });
    return sources.length > 0;
  });
}

/** As `Store.listFires`, but a job's fires include those that a rename has yet to move. */
export async function listJobFires(store: Store, filter: FireFilter, range: PageRequest): Promise<Page<FireRecord>> {
  const { jobId } = filter;
  const lineage = jobId !== undefined && lineageAt(jobId, new MarkSet(await store.readMarks([jobIdKey(jobId)])));
  const [move] = lineage ? (await store.readMarks([jobMoveKey(lineage)])).map(moveIn) : [];
  if (!move || move.to !== jobId) return store.listFires(filter, range);
  const found = new Map<string, FireRecord>();
  /** Past this id, one of the lists has not been read. */
  let readThrough = "";
  // The new id comes last, so that a fire which moves between two reads is seen twice rather than never.
  for (const id of [...move.sources.map((source) => source.id), jobId]) {
    const page = await store.listFires({ ...filter, jobId: id }, range);
    for (const stored of page.records) {
      const fire = id === jobId ? stored : moved(stored, move);
      if (fire) found.set(fire.id, fire);
    }
    const lastId = page.more ? (page.records.at(-1)?.id ?? "") : "";
    if (lastId > readThrough) readThrough = lastId;
  }
  const records = [...found.values()].filter(({ id }) => id >= readThrough).sort((a, b) => (a.id < b.id ? 1 : -1));
  if (records.length > range.limit) return { records: records.slice(0, range.limit), more: true };
  return readThrough === "" ? { records, more: false } : { records, more: true, resumeAfter: readThrough };
}
