import { pageIdOf } from "../../engine/fire-ids.js";
import { type FireRecord, isOfferable } from "../../engine/records.js";
import type { Change } from "../../engine/store.js";
import type { LockedRows } from "./locked-rows.js";
import { type Pack, packsOf, slotOf } from "./packs.js";
import type { Column, Parameters } from "./parameters.js";
import { FINISHED_FIRES, LIVE_FIRES, tableOfFire } from "./tables.js";

/** What changes to fires mean for the rows that hold them. */
export interface RowChanges {
  readonly live: Change<Pack>[];
  readonly finished: Change<Pack>[];
  /** The new fires that are not the first of their pack. */
  readonly packed: FireRecord[];
  /** The fires of deadlines that are removed. */
  readonly removed: FireRecord[];
  /** Whether a pack that is changed has offerable fires left. */
  leavesOfferable: boolean;
}

export function rowChangesOf(changes: readonly Change<FireRecord>[], locked: LockedRows): RowChanges {
  const rows: RowChanges = { live: [], finished: [], packed: [], removed: [], leavesOfferable: false };
  const changesIn = (pack: Pack) => (tableOfFire(pack[0]) === LIVE_FIRES ? rows.live : rows.finished);
  const made: FireRecord[] = [];
  const revised = new Map<Pack, (FireRecord | undefined)[]>();
  let packOf: ((id: string) => Pack) | undefined;
  for (const { before, after } of changes) {
    if (!before) {
      if (after) made.push(after);
      continue;
    }
    packOf ??= finderOf([...locked.recordsOf(LIVE_FIRES), ...locked.recordsOf(FINISHED_FIRES)]);
    const pack = packOf(before.id);
    let fires = revised.get(pack);
    if (!fires) {
      fires = [...pack];
      revised.set(pack, fires);
    }
    fires[slotOf(before.id) - slotOf(pack[0].id)] = after;
    if (!after && before.deadline) rows.removed.push(before);
  }
  for (const after of packsOf(made)) {
    changesIn(after).push({ after });
    rows.packed.push(...after.slice(1));
  }
  for (const [before, fires] of revised) {
    const packs = packsOf(fires);
    const [first] = packs;
    rows.leavesOfferable ||= before.length > 1 && packs.some(([fire]) => isOfferable(fire));
    // The row stays if its first fire stays in its table. A fire that finishes is new in the other.
    const stays = first?.[0].id === before[0].id && changesIn(first) === changesIn(before);
    changesIn(before).push({ before, after: stays ? packs.shift() : undefined });
    for (const after of packs) changesIn(after).push({ after });
  }
  return rows;
}

function finderOf(packs: readonly Pack[]): (id: string) => Pack {
  const byFirstId = new Map(packs.map((pack) => [pack[0].id, pack]));
  const sharedByPage = new Map<string, Pack[]>();
  for (const pack of packs) {
    const pageId = pageIdOf(pack[0].id);
    if (pack.length > 1) sharedByPage.set(pageId, [...(sharedByPage.get(pageId) ?? []), pack]);
  }
  const holds = (pack: Pack, id: string) => pack[slotOf(id) - slotOf(pack[0].id)]?.id === id;
  let last: Pack | undefined;
  return (id) => {
    if (last && holds(last, id)) return last;
    last = byFirstId.get(id) ?? sharedByPage.get(pageIdOf(id))?.find((pack) => holds(pack, id));
    if (!last) throw new Error("a fire was changed without being locked");
    return last;
  };
}

const PACKED_COLUMNS: readonly Column<FireRecord>[] = [
  ["source", "bytea", (fire) => fire.deadline?.source],
  ["scheduled_at_ms", "bigint", (fire) => fire.scheduledAtMs],
  ["claim_id", "bytea", (fire) => fire.deadline?.claimId],
  ["id", "bytea", (fire) => fire.id],
];

/** The lock on a fire also guards its row of `packed_deadlines`. */
export function* packedDeadlineStatements({ packed, removed }: RowChanges, parameters: Parameters): Generator<string> {
  const names = PACKED_COLUMNS.map(([name]) => name);
  if (packed.length > 0) {
    yield `INSERT INTO packed_deadlines (${names}) SELECT ${parameters.rowsOf(PACKED_COLUMNS, packed)}`;
  }
  if (removed.length === 0) return;
  yield `DELETE FROM packed_deadlines WHERE ctid = ANY (ARRAY(
    SELECT place FROM (SELECT ${parameters.rowsOf(PACKED_COLUMNS, removed)}) AS gone (${names}), LATERAL (
      SELECT ctid AS place FROM packed_deadlines WHERE (${names}) = (${names.map((name) => `gone.${name}`)}) OFFSET 0
    ) AS found
  ))`;
}
