import type { Session } from "../../../postgres/session.js";
import { type DeadlineOrigin, isUntouched } from "../../engine/records.js";
import { deadlineCursor, deadlineKeyAt, type FireSelection, type UntouchedFires } from "../../engine/store.js";
import { arrayOf, idArray } from "./arrays.js";
import type { LockedRows } from "./locked-rows.js";
import { RECORD_WITHIN_BUDGET, withinBudget } from "./read-limit.js";
import { LIVE_FIRES } from "./tables.js";

// Walks each source's waiting fires along `live_fires_of_deadline`, which holds no finished fire. It waits for a row
// that a delivery holds, and passes over it if that delivery commits.

/** The server compares each index entry with every id, so a longer list is applied here instead. */
const MAX_CLAIMS_IN_QUERY = 1000;

/** See `Transaction.lockUntouchedFires`. A selection's `after` is a `deadlineCursor`. */
export async function lockUntouchedFires(
  session: Session,
  locked: LockedRows,
  selections: readonly FireSelection[],
  limit: number,
): Promise<UntouchedFires> {
  if (selections.length === 0) return { records: [], rest: [] };
  const named = selections.flatMap(({ claimIds = [] }) => claimIds);
  const byClaim = named.length <= MAX_CLAIMS_IN_QUERY && selections.every(({ claimIds }) => claimIds);
  const starts = selections.map(({ after }) => (after === undefined ? undefined : deadlineKeyAt(after)));
  const rows = await session.rows<[string | null, string, number]>(
    `SELECT ${RECORD_WITHIN_BUDGET}, ctid, position::integer - 1 FROM (
      SELECT record, ctid, position
      FROM unnest($2::bytea[], $3::bigint[], $4::bytea[]) WITH ORDINALITY AS wanted (source, at_ms, claim_id, position),
      LATERAL (
        SELECT record, ctid FROM live_fires
        WHERE source = wanted.source AND (scheduled_at_ms, claim_id) > (wanted.at_ms, wanted.claim_id)
          AND state = 'waiting' ${byClaim ? "AND claim_id = ANY ($5::bytea[])" : ""}
        ORDER BY scheduled_at_ms, claim_id LIMIT $1 FOR UPDATE
      ) AS of_source
      LIMIT $1
    ) AS locked`,
    [
      limit,
      idArray(selections.map(({ source }) => source)),
      arrayOf(
        "bigint",
        starts.map((start) => start?.fireAtMs ?? -1),
      ),
      idArray(starts.map((start) => start?.claimId ?? "")),
      ...(byClaim ? [idArray(named)] : []),
    ],
  );
  const kept = withinBudget(rows);
  const fires = locked.decode(LIVE_FIRES, kept);
  const claimsBySource = new Map(selections.map(({ source, claimIds }) => [source, claimIds && new Set(claimIds)]));
  const records = fires.filter((fire) => {
    const { source, claimId } = fire.deadline as DeadlineOrigin;
    return isUntouched(fire) && (claimsBySource.get(source)?.has(claimId) ?? true);
  });
  const last = fires.at(-1);
  if (!last?.deadline || (rows.length < limit && kept.length === rows.length)) return { records, rest: [] };
  const [current, ...later] = selections.slice(kept.at(-1)?.[2]);
  const after = deadlineCursor({ ...last.deadline, fireAtMs: last.scheduledAtMs });
  return { records, rest: [{ ...(current as FireSelection), after }, ...later] };
}
