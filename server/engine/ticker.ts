import type { FireIds } from "./fire-ids.js";
import type { Ledger } from "./ledger.js";
import { MarkSet } from "./marks.js";
import type { FireRecord } from "./records.js";
import { fireDeadline, marksToFire } from "./rules/fire-deadline.js";
import { newFire } from "./rules/new-fire.js";

export interface TickReport {
  readonly nowMs: number;
  /** Oldest first, skipped ones included. */
  readonly fires: FireRecord[];
  readonly more: boolean;
  /** When to tick again. Absent: no timer is pending. */
  readonly nextAtMs: number | undefined;
}

/** Turns due timers into fires. Taking a timer, advancing it and recording its fire are one write. */
export class Ticker {
  readonly #ledger: Ledger;
  readonly #fireIds: FireIds;
  readonly #minFireIntervalMs: number;

  constructor(ledger: Ledger, fireIds: FireIds, minFireIntervalMs: number) {
    this.#ledger = ledger;
    this.#fireIds = fireIds;
    this.#minFireIntervalMs = minFireIntervalMs;
  }

  tick(maxBatch: number): Promise<TickReport> {
    return this.#ledger.commit(async (transaction, changes, nowMs) => {
      const { records, more, nextAtMs } = await transaction.takeDue(nowMs, maxBatch);
      const deadlines = records.filter((timer) => timer.kind === "deadline");
      const markKeys = marksToFire(deadlines, this.#minFireIntervalMs);
      const marks = new MarkSet(markKeys.length > 0 ? await transaction.lockMarks(markKeys) : []);
      const drafts = deadlines.map((due) => fireDeadline(due, marks, this.#minFireIntervalMs, nowMs, changes));
      const nextId = this.#fireIds.sequence(nowMs);
      const fires = drafts.map((draft) => newFire(nextId(), draft, nowMs));
      for (const after of fires) changes.fires.push({ before: undefined, after });
      return { nowMs, fires, more, nextAtMs: more ? nowMs : nextAtMs };
    });
  }
}
