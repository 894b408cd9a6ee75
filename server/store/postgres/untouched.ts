import type { Session } from "../../../postgres/session.js";
import { type DeadlineOrigin, type FireRecord, isUntouched } from "../../engine/records.js";
import type { FireSelection, UntouchedFires } from "../../engine/store.js";
import { idArray } from "./arrays.js";
import type { LockedRows } from "./locked-rows.js";
import { WAITING_DEADLINES } from "./migrations.js";
import { firstPacks, pageOf, reaches } from "./packs.js";
import { RECORD_WITHIN_BUDGET, withinBudget } from "./read-limit.js";
import { LIVE_FIRES } from "./tables.js";

// Walks each source's waiting fires by id. It waits for a row that a delivery holds, and passes over it if that delivery
// commits. What the delivery left of a pack is then in a row that the waiting statement cannot see, so a second one,
// which locks nothing, makes sure that no row was missed.

/** The server compares each row with every id, so a longer list is applied here instead. */
const MAX_CLAIMS_IN_QUERY = 1000;

/** It looks no further back than the source's oldest live fire, which leaves its history out. */
const HAS_NAMED_CLAIM = `(claim_id = ANY ($4::bytea[]) OR fire_count > 1 AND ${pageOf("id")} IN (
  SELECT ${pageOf("id")} FROM unnest($2) AS named, LATERAL (
    SELECT id FROM packed_deadlines WHERE source = named AND claim_id = ANY ($4) AND scheduled_at_ms >= (
      SELECT scheduled_at_ms FROM live_fires WHERE source = named ORDER BY scheduled_at_ms LIMIT 1
    ) OFFSET 0
  ) AS packed
))`;

/** See `Transaction.lockUntouchedFires`. A selection's `after` is a fire's id. */
export async function lockUntouchedFires(
  session: Session,
  locked: LockedRows,
  selections: readonly FireSelection[],
  limit: number,
): Promise<UntouchedFires> {
  if (selections.length === 0) return { records: [], rest: [] };
  const rows = await lockRows(session, selections, limit);
  const kept = withinBudget(rows);
  const read: { fire: FireRecord; position: number }[] = [];
  for (const [at, pack] of locked.decode(LIVE_FIRES, kept).entries()) {
    const position = kept[at]?.[2] as number;
    for (const fire of pack) if (fire.id > (selections[position]?.after ?? "")) read.push({ fire, position });
  }
  const slice = read.slice(0, limit);
  const claims = selections.map(({ claimIds }) => claimIds && new Set(claimIds));
  const records = slice.flatMap(({ fire, position }) =>
    isUntouched(fire) && (claims[position]?.has((fire.deadline as DeadlineOrigin).claimId) ?? true) ? fire : [],
  );
  const last = slice.at(-1);
  if (!last || (slice.length < limit && kept.length === rows.length)) return { records, rest: [] };
  const [current, ...later] = selections.slice(last.position);
  return { records, rest: [{ ...(current as FireSelection), after: last.fire.id }, ...later] };
}

async function lockRows(
  session: Session,
  selections: readonly FireSelection[],
  limit: number,
): Promise<[record: string | null, ctid: string, position: number][]> {
  const named = selections.flatMap(({ claimIds = [] }) => claimIds);
  const byClaim = named.length <= MAX_CLAIMS_IN_QUERY && selections.every(({ claimIds }) => claimIds);
  const walk = (lock: string) =>
    firstPacks(
      `SELECT * FROM unnest($2::bytea[], $3::bytea[]) WITH ORDINALITY AS wanted (wanted, after_id, position), LATERAL (
        SELECT record, ctid, id, fire_count FROM live_fires
        WHERE ${WAITING_DEADLINES} AND source BETWEEN wanted AND wanted AND ${reaches(">", "after_id")}
          ${byClaim ? `AND ${HAS_NAMED_CLAIM}` : ""}
        ORDER BY source, id LIMIT $1 ${lock}
      ) AS of_source`,
      "$1",
      "id > after_id",
    );
  const values = [
    limit,
    idArray(selections.map(({ source }) => source)),
    idArray(selections.map(({ after = "" }) => after)),
    ...(byClaim ? [idArray(named)] : []),
  ];
  for (;;) {
    const [rows, present] = await Promise.all([
      session.rows<[string | null, string, number]>(
        `SELECT ${RECORD_WITHIN_BUDGET}, ctid, position::integer - 1 FROM ${walk("FOR UPDATE")} AS locked`,
        values,
      ),
      session.rows<[string]>(`SELECT ctid FROM ${walk("")} AS present`, values),
    ]);
    const held = new Set(rows.map(([, ctid]) => ctid));
    if (present.every(([ctid]) => held.has(ctid))) return rows;
  }
}
