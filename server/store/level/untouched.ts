import { pageIdOf } from "../../engine/fire-ids.js";
import { type FireRecord, isUntouched } from "../../engine/records.js";
import type { FireSelection, UntouchedFires } from "../../engine/store.js";
import { ReadBudget } from "../read-budget.js";
import { pageIdIn, untouchedPrefix } from "./keys.js";
import type { Reader } from "./reader.js";
import { admitFire } from "./takes.js";
import { under } from "./view.js";

/** The index does not know claims, so a slice may read this many pages and find nothing. */
const PAGES_PER_SLICE = 256;

/** See `Transaction.lockUntouchedFires`. A selection's `after` is a fire's id. */
export async function readUntouchedFires(
  reader: Reader,
  selections: readonly FireSelection[],
  limit: number,
): Promise<UntouchedFires> {
  const budget = new ReadBudget<FireRecord>(limit);
  let pagesLeft = PAGES_PER_SLICE;
  for (const [position, selection] of selections.entries()) {
    const { source } = selection;
    let { after } = selection;
    const stopHere = () => ({
      records: budget.records,
      rest: [{ ...selection, after }, ...selections.slice(position + 1)],
    });
    const prefix = untouchedPrefix(source);
    const claimIds = selection.claimIds && new Set(selection.claimIds);
    const gte = after === undefined ? prefix : prefix + pageIdOf(after);
    for (const entry of await reader.view.keys({ ...under(prefix), gte }, pagesLeft + 1)) {
      if (pagesLeft-- === 0) return stopHere();
      const slots = reader
        .page(pageIdIn(entry))
        .filter(({ fire }) => fire.deadline?.source === source && isUntouched(fire));
      if (slots.length === 0) reader.damaged.add(entry);
      for (const slot of slots) {
        const { id, deadline } = slot.fire;
        if (after !== undefined && id <= after) continue;
        const isSelected = !claimIds || claimIds.has(deadline?.claimId ?? "");
        if (isSelected && !admitFire(reader, budget, slot)) return stopHere();
        after = id;
      }
    }
  }
  return { records: budget.records, rest: [] };
}
