import { type FireRecord, isDryRun, isOfferable } from "../records.js";
import type { Change, Lane, Queue, Store, Transaction } from "../store.js";

// How the topics of one queue take turns, so that a backlog in one holds up no other.
//
// A lane is a topic's line of offerable fires, oldest first. Its dry runs have a lane of their own, which no pause
// closes. The lanes that may have fires stand in a ring. A round splits its room evenly among those at the front. Then
// the lanes that it emptied leave the ring, and those that it served go to the back. A lane whose topic allows no
// delivery is set aside until that may have changed. So a round never reads a fire that it may not deliver, and its
// cost grows with its room, not with the number of topics or the size of their backlogs.
//
// Lanes join the ring when this process commits a fire into them. For the fires that it has not heard of (those from
// before it subscribed, or from other replicas) it searches the store, a page of lanes at a time.

/** One lane's part in a round. */
export interface Turn {
  readonly lane: Lane;
  /** Tells whether a fire has entered the lane since the round began. */
  readonly arrival: number;
  /** How many fires its topic's controls let through. */
  allowed: number;
  /** If its rate allows none: when it allows one again. */
  returnsAtMs: number | undefined;
  readonly taken: FireRecord[];
  /** The lane may have fires besides those taken. */
  more: boolean;
  /** How many of the taken fires the round has taken out of the lane. */
  served: number;
}

export class Turns {
  readonly #queue: Queue;
  /** Each lane's latest arrival, by `keyOf`, in the order of their turns. */
  readonly #ring = new Map<string, number>();
  /** The topics that are set aside. */
  readonly #blocked = new Set<string>();
  /** Those among them that wait for their rate. */
  readonly #waits = new Map<string, { readonly sinceMs: number; readonly untilMs: number }>();
  #arrivalCount = 0;
  #needsSearch = true;
  /** Where the search that is under way goes on. */
  #searchAfter: string | undefined;
  /** A page of a search is paid for by as many turns as it had lanes, so that searching never outweighs delivering. */
  #turnsUntilSearch = 0;

  constructor(queue: Queue) {
    this.#queue = queue;
  }

  get isEmpty(): boolean {
    return this.#ring.size === 0;
  }

  get isSearching(): boolean {
    return this.#needsSearch || this.#searchAfter !== undefined;
  }

  isBlocked(topic: string): boolean {
    return this.#blocked.has(topic);
  }

  /** A fire has entered the lane, or may have. */
  noteArrival(lane: Lane): void {
    if (lane.dryRuns || !this.#blocked.has(lane.topic)) this.#ring.set(keyOf(lane), ++this.#arrivalCount);
  }

  /** Any lane may have fires, and any topic other controls, that this process has not heard of. */
  noteUnknown(): void {
    this.#needsSearch = true;
  }

  /** The topic may allow more than it did. */
  unblock(topic: string): void {
    const lane = { topic, dryRuns: false };
    this.#waits.delete(topic);
    if (this.#blocked.delete(topic) || this.#ring.has(keyOf(lane))) this.noteArrival(lane);
  }

  /** Unblocks the topics whose rate allows more by now, and says when the next one's does. Infinite if none waits. */
  wake(nowMs: number): number {
    let nextAtMs = Number.POSITIVE_INFINITY;
    for (const [topic, { sinceMs, untilMs }] of this.#waits) {
      // The clock may have been set back since.
      if (nowMs >= untilMs || nowMs < sinceMs) this.unblock(topic);
      else nextAtMs = Math.min(nextAtMs, untilMs);
    }
    return nextAtMs;
  }

  /** Takes the next step of a search, if one is due. */
  async search(store: Store): Promise<void> {
    if (!this.isSearching || (this.#turnsUntilSearch > 0 && !this.isEmpty)) return;
    if (this.#searchAfter === undefined) {
      this.#needsSearch = false;
      for (const topic of this.#blocked) this.unblock(topic);
    }
    const { topics, dryRuns } = this.#queue;
    if (topics.length === 1) {
      // A look into its lanes costs no more than asking about them.
      for (const dry of dryRuns ? [false, true] : [false])
        this.noteArrival({ topic: topics[0] as string, dryRuns: dry });
      return;
    }
    const { lanes, resumeAfter } = await store.listLanes(this.#queue, this.#searchAfter).catch((error: unknown) => {
      this.#needsSearch = true;
      throw error;
    });
    for (const lane of lanes) this.noteArrival(lane);
    this.#searchAfter = resumeAfter;
    this.#turnsUntilSearch = lanes.length;
  }

  /** The lanes at the front. */
  next(count: number): Turn[] {
    const turns: Turn[] = [];
    for (const [key, arrival] of this.#ring) {
      if (turns.length === count) break;
      const lane = { topic: key.slice(1), dryRuns: key[0] === "1" };
      const allowed = Number.POSITIVE_INFINITY;
      turns.push({ lane, arrival, allowed, returnsAtMs: undefined, taken: [], more: true, served: 0 });
    }
    return turns;
  }

  /** After a round's commit. The turn that the round stopped at, if any, keeps its place, and so comes first again. */
  end(turns: readonly Turn[], stoppedAt: Turn | undefined, nowMs: number): void {
    for (const turn of turns) {
      const { lane, allowed, returnsAtMs, served } = turn;
      const key = keyOf(lane);
      const arrival = this.#ring.get(key) as number;
      const isOver = allowed === 0 || (!turn.more && served === turn.taken.length);
      if (turn === stoppedAt || (!isOver && served === 0)) continue;
      this.#turnsUntilSearch--;
      this.#ring.delete(key);
      if (!isOver || arrival !== turn.arrival) {
        this.#ring.set(key, arrival);
      } else if (allowed === 0) {
        this.#blocked.add(lane.topic);
        if (returnsAtMs !== undefined) this.#waits.set(lane.topic, { sinceMs: nowMs, untilMs: returnsAtMs });
      }
    }
  }
}

/** Takes up to `limit` fires, in equal shares. What one lane leaves of its share is split among the others. */
export async function takeShares(transaction: Transaction, turns: readonly Turn[], limit: number): Promise<void> {
  for (let left = limit; left > 0; ) {
    const open = turns.filter(({ more, taken, allowed }) => more && taken.length < allowed);
    // With fewer fires to take than lanes, those that have had none go first.
    const asked = open.sort((a, b) => a.taken.length - b.taken.length).slice(0, left);
    if (asked.length === 0) return;
    const [share, rest] = [Math.floor(left / asked.length), left % asked.length];
    const shares = asked.map(({ lane, taken, allowed }, index) => ({
      ...lane,
      limit: Math.min(share + (index < rest ? 1 : 0), allowed - taken.length),
      after: taken.at(-1)?.id,
    }));
    const takes = await transaction.takeOfferable(shares);
    for (const [index, { records, more }] of takes.entries()) {
      const turn = asked[index] as Turn;
      turn.taken.push(...records);
      turn.more = more;
      left -= records.length;
      // The store has stopped short, since the payloads are large.
      if (more && records.length < (shares[index]?.limit ?? 0)) left = 0;
    }
  }
}

export function lanesEnteredBy(changes: readonly Change<FireRecord>[]): Lane[] {
  const [live, dry] = [new Set<string>(), new Set<string>()];
  for (const { after } of changes) if (after && isOfferable(after)) (isDryRun(after) ? dry : live).add(after.topic);
  return [live, dry].flatMap((topics) => Array.from(topics, (topic) => ({ topic, dryRuns: topics === dry })));
}

/** The topics of the fires that stood in a queue before these changes, or stand in one after them. */
export function topicsOf(changes: readonly Change<FireRecord>[], side: "before" | "after"): Set<string> {
  const topics = new Set<string>();
  for (const { before, after } of changes) {
    const fire = side === "before" ? before : after;
    if (fire && isOfferable(fire)) topics.add(fire.topic);
  }
  return topics;
}

function keyOf({ topic, dryRuns }: Lane): string {
  return (dryRuns ? "1" : "0") + topic;
}
