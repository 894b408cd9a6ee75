import { DueLines, type Line } from "./due-lines.js";
import { dueAtMsOf, type Timer } from "./records.js";
import type { Changes, Taken, Transaction } from "./store.js";
import type { Transactor } from "./transactor.js";

// How topics take turns in the due index, so that one topic's backlog makes no other topic's timer late.
//
// The index is ordered by time alone, and as long as a tick can take all that is due, nothing here reads anything. From
// a tick that leaves timers behind until one that leaves none, the due timers are sorted into a line for each topic
// (due-lines.ts). Each tick then takes a share from the oldest end, and splits the rest of its room among the fronts of
// the lines. The lines are only a hint: a timer that they miss, such as one that another replica armed in the past, is
// still reached by the oldest end.
//
// Sorting 100,000 timers takes long enough to make others late. So when this process has itself put a crowd of timers
// on one instant, it sorts them a few seconds ahead.

/** Timers on one instant are a crowd if they fill this many ticks. */
const TICKS_PER_CROWD = 8;
const MAX_CROWDS = 256;
const LOOK_AHEAD_MS = 5000;

export interface TakenDue extends Taken<Timer> {
  /** How many timers were asked for. */
  readonly room: number;
}

export async function takeOldest(transaction: Transaction, nowMs: number, room: number): Promise<TakenDue> {
  return { ...(await transaction.takeDue(nowMs, room)), room };
}

export class DueTurns {
  readonly #transactor: Transactor;
  #tickSize = Number.POSITIVE_INFINITY;
  /** Present during a backlog. */
  #lines: DueLines | undefined;
  /** The lines for the next crowd, which are sorted before it is due. */
  #ahead: { readonly atMs: number; readonly lines: DueLines } | undefined;
  /** The earliest instants that have a crowd, in order. */
  #crowdsAtMs: number[] = [];
  /** A running majority vote: the instant that most new timers were put on, and by how many it leads all others together. */
  readonly #commonest = { atMs: 0, lead: 0 };

  constructor(transactor: Transactor) {
    this.#transactor = transactor;
    transactor.onCommit((changes) => {
      this.#lines?.follow(changes);
      this.#ahead?.lines.follow(changes);
      this.#noteCrowds(changes);
    });
  }

  /** Before a tick's transaction, since a scan need not keep other writes waiting. */
  prepare(): Promise<void> | undefined {
    const nowMs = this.#transactor.clock.nowMs();
    if (this.#ahead && this.#ahead.atMs <= nowMs) [this.#lines, this.#ahead] = [this.#ahead.lines, undefined];
    if (this.#lines?.isOutdated) this.#lines = undefined;
    if (this.#lines) return this.#lines.scan();
    this.#lookAhead(nowMs);
    return undefined;
  }

  /** Up to `limit` due timers, oldest first. `tickSize` is the most that a limit can be. */
  async take(transaction: Transaction, nowMs: number, limit: number, tickSize: number): Promise<TakenDue> {
    this.#tickSize = tickSize;
    const lines = this.#lines;
    const oldest = await takeOldest(transaction, nowMs, limit - (lines?.roomForLines(limit) ?? 0));
    this.#lines = oldest.more ? (this.#lines ?? new DueLines(this.#transactor, tickSize)) : undefined;
    this.#lines?.noteOldest(oldest.records);
    if (!lines || lines !== this.#lines) return oldest;
    const picks = lines.pick(limit - oldest.room, oldest.records, nowMs);
    if (picks.size === 0) return oldest;
    const { records, gone } = await transaction.takeDueAt([...picks.keys()]);
    for (const key of gone) lines.remove(picks.get(key) as Line, key);
    const timers = [...oldest.records, ...records].sort((a, b) => (dueAtMsOf(a) as number) - (dueAtMsOf(b) as number));
    return { records: timers, more: true, room: oldest.room + picks.size };
  }

  #noteCrowds({ deadlines, jobs }: Changes): void {
    const commonest = this.#commonest;
    for (const timers of [deadlines, jobs]) {
      for (const { before, after } of timers) {
        const atMs = after && dueAtMsOf(after);
        if (atMs === undefined || (before && atMs === dueAtMsOf(before))) continue;
        if (commonest.lead === 0) commonest.atMs = atMs;
        commonest.lead += atMs === commonest.atMs ? 1 : -1;
        if (commonest.lead < TICKS_PER_CROWD * this.#tickSize) continue;
        commonest.lead = 0;
        this.#crowdsAtMs = [...new Set([...this.#crowdsAtMs, atMs])].sort((a, b) => a - b).slice(0, MAX_CROWDS);
      }
    }
  }

  #lookAhead(nowMs: number): void {
    while ((this.#crowdsAtMs[0] as number) <= nowMs) this.#crowdsAtMs.shift();
    const [atMs] = this.#crowdsAtMs;
    if (atMs === undefined || atMs > nowMs + LOOK_AHEAD_MS) {
      this.#ahead = undefined;
      return;
    }
    if (this.#ahead?.atMs !== atMs) this.#ahead = { atMs, lines: new DueLines(this.#transactor, this.#tickSize, atMs) };
    // No tick waits for this. If it fails, the scan before a later tick goes on from there, and reports a fault that lasts.
    this.#ahead.lines.scan().catch(() => undefined);
  }
}
