import { lowerBound } from "../../core/lower-bound.js";
import { dueAtMsOf, dueTopicOf, type Timer } from "./records.js";
import type { Changes } from "./store.js";
import type { Transactor } from "./transactor.js";

// The due timers, sorted into a line for each topic. due-turns.ts says when that is done.
//
// A scan reads the due index's entries (not the records) from the oldest end up to now, and then keeps up with the clock.
// Timers that this process writes behind the scan join their lines at the commit. A line holds only its topic's first
// keys, and is refilled by scanning on from where it was cut, so memory is bounded. A line never has a gap, so a topic's
// timers fire oldest first. The topic that fills the oldest end, the leader, gets its share there and none from its line.

// These are multiples of a tick's size.
const KEYS_PER_LINE = 4;
const ENTRIES_PER_SCAN = 8;
const MAX_BYTES = 48 * 1024;

/** How many scans may come before one tick: to catch up with the clock, and to refill lines. */
const MAX_SCANS = 16;
const MAX_REFILLS = 2;
/** The oldest timers get at least an eighth of each tick. */
const MAX_SHARES = 8;
/** What a line and a key take in memory, besides their text. */
const LINE_BYTES = 240;
const KEY_BYTES = 48;
/** A timer that is armed no further back than this has only just come due. */
const FRESH_MS = 1000;

export interface Line {
  readonly topic: string;
  /** In order. */
  readonly keys: string[];
  /** If the line was cut: from this key on, the topic may have timers that are not in it. */
  cutAt: string | undefined;
}

export class DueLines {
  readonly #transactor: Transactor;
  readonly #tickSize: number;
  readonly #failures: number;
  /** By topic, in the order of their turns. */
  readonly #lines = new Map<string, Line>();
  /** Those whose first timer came due just now. It can still be on time, so they go first once. */
  readonly #fresh = new Set<Line>();
  /** Those that were cut, in the order in which they are refilled. */
  readonly #cut = new Set<Line>();
  #leader: string | undefined;
  /** The lines account for every key before this one. */
  #cursor = "";
  /** No key in a line is later. */
  #throughMs: number;
  #hasCaughtUp = false;
  #scanning: Promise<void> | undefined;
  /** During a scan: the commits since it began. It may not see them, so they are applied after it. */
  #commits: Changes[] | undefined;
  #keysPerLine: number;
  #bytes = 0;

  /** With `throughMs`, it also takes in timers that are not due yet, and is of use from then on. */
  constructor(transactor: Transactor, tickSize: number, throughMs = 0) {
    this.#throughMs = throughMs;
    this.#transactor = transactor;
    this.#tickSize = tickSize;
    this.#failures = transactor.failures;
    this.#keysPerLine = KEYS_PER_LINE * tickSize;
  }

  /** A commit that failed may have written timers unheard, and a clock that is set back makes timers not due. */
  get isOutdated(): boolean {
    return this.#transactor.failures !== this.#failures || this.#transactor.clock.nowMs() < this.#throughMs;
  }

  /** Joins a scan that is under way, such as one that looked ahead: no key can be picked until it has ended. */
  scan(): Promise<void> {
    this.#scanning ??= this.#scan().finally(() => {
      this.#scanning = undefined;
    });
    return this.#scanning;
  }

  follow(changes: Changes): void {
    if (this.#commits) return void this.#commits.push(changes);
    const freshFromMs = this.#transactor.clock.nowMs() - FRESH_MS;
    const { store } = this.#transactor;
    const isKnownTime = (timer: Timer) => (dueAtMsOf(timer) ?? Number.POSITIVE_INFINITY) <= this.#throughMs;
    for (const timers of [changes.deadlines, changes.jobs, changes.batches]) {
      for (const { before, after } of timers) {
        const line = before && this.#lines.get(dueTopicOf(before));
        if (before && line?.keys.length && isKnownTime(before)) this.remove(line, store.dueKeyOf(before));
        if (!after || !isKnownTime(after)) continue;
        const key = store.dueKeyOf(after);
        if (key < this.#cursor) this.#add(dueTopicOf(after), key, (dueAtMsOf(after) as number) >= freshFromMs);
      }
    }
  }

  /** What the lines get of a tick's room. The oldest end counts as one more of them. */
  roomForLines(limit: number): number {
    let [shares, keys] = [1, 0];
    for (const line of this.#waiting()) {
      keys += line.keys.length;
      if (++shares >= MAX_SHARES && keys >= limit) break;
    }
    return Math.min(keys, limit - Math.ceil(limit / Math.min(shares, MAX_SHARES)));
  }

  /** The leader is the topic of more than half of what the oldest end gave. */
  noteOldest(timers: readonly Timer[]): void {
    const counts = new Map<string, number>();
    for (const topic of timers.map(dueTopicOf)) counts.set(topic, (counts.get(topic) ?? 0) + 1);
    this.#leader = [...counts].find(([, count]) => 2 * count > timers.length)?.[0];
  }

  /** Up to `room` keys besides the `taken` timers. Each line's first comes before any line's second. */
  pick(room: number, taken: readonly Timer[], nowMs: number): Map<string, Line> {
    const picks = new Map<string, Line>();
    if (room === 0 || this.#commits || nowMs < this.#throughMs || this.isOutdated) return picks;
    const { store } = this.#transactor;
    const takenKeys = new Set(taken.map((timer) => store.dueKeyOf(timer)));
    const advance = (front: { line: Line; at: number }): boolean => {
      const { keys } = front.line;
      while (takenKeys.has(keys[front.at] as string)) front.at++;
      const key = keys[front.at++];
      if (picks.size === room || key === undefined || key >= this.#cursor) return false;
      picks.set(key, front.line);
      return true;
    };
    let fronts: { line: Line; at: number }[] = [];
    for (const line of this.#waiting()) {
      const front = { line, at: 0 };
      if (advance(front)) fronts.push(front);
      if (picks.size === room) break;
    }
    for (const { line } of fronts) {
      this.#fresh.delete(line);
      this.#lines.delete(line.topic);
      this.#lines.set(line.topic, line);
    }
    while (fronts.length > 0) fronts = fronts.filter(advance);
    return picks;
  }

  remove(line: Line, key: string): void {
    const at = lowerBound(line.keys, key);
    if (line.keys[at] !== key) return;
    if (at === 0) line.keys.shift();
    else line.keys.splice(at, 1);
    this.#bytes -= KEY_BYTES + key.length;
    this.#dropIfEmpty(line);
  }

  get #isFull(): boolean {
    return this.#bytes > MAX_BYTES * this.#tickSize;
  }

  /** The lines that have keys, in the order of their turns. */
  *#waiting(): Generator<Line> {
    const isWaiting = ({ topic, keys }: Line) => keys.length > 0 && topic !== this.#leader;
    for (const line of this.#fresh) if (isWaiting(line)) yield line;
    for (const line of this.#lines.values()) if (isWaiting(line) && !this.#fresh.has(line)) yield line;
  }

  #nextToRefill(): Line | undefined {
    for (const line of this.#cut) {
      if (line.topic === this.#leader || KEYS_PER_LINE * line.keys.length >= this.#keysPerLine) continue;
      this.#cut.delete(line);
      this.#cut.add(line);
      return line;
    }
    return undefined;
  }

  async #scan(): Promise<void> {
    for (let count = 0, more = true; more && count < MAX_SCANS && !this.#isFull; count++) {
      more = await this.#scanFrom(this.#cursor);
      this.#hasCaughtUp ||= !more;
    }
    for (let count = 0; count < MAX_REFILLS; count++) {
      const line = this.#nextToRefill();
      if (!line) return;
      await this.#scanFrom(line.cutAt as string);
    }
  }

  /** Reads one stretch of the index for all the lines that end in it. Says whether more is due after it. */
  async #scanFrom(from: string): Promise<boolean> {
    const { store, clock } = this.#transactor;
    const isAtCursor = from === this.#cursor;
    if (isAtCursor) this.#throughMs = Math.max(this.#throughMs, clock.nowMs());
    // A leader whose line was cut needs no more keys, and leaving them out spares much of a scan's cost. Without a leader,
    // any line that was cut before the cursor will do.
    const [firstCut] = isAtCursor ? this.#cut : [];
    const leader = this.#leader === undefined ? firstCut : this.#lines.get(this.#leader);
    const except = leader?.cutAt !== undefined && leader.cutAt <= from ? leader.topic : undefined;
    const commits: Changes[] = [];
    this.#commits = commits;
    try {
      const limit = ENTRIES_PER_SCAN * this.#tickSize;
      const { entries, resumeAt, more } = await store.scanDue({ from, throughMs: this.#throughMs, limit, except });
      const reopened = [...this.#cut].filter(
        ({ topic, cutAt = "" }) => topic !== except && cutAt >= from && cutAt < resumeAt,
      );
      for (const line of reopened) line.cutAt = resumeAt;
      if (isAtCursor) this.#cursor = resumeAt;
      for (const [key, topic] of entries) {
        if (isAtCursor || (key < this.#cursor && this.#lines.get(topic)?.cutAt))
          this.#add(topic, key, this.#hasCaughtUp);
      }
      for (const line of reopened) {
        if ((line.cutAt as string) < this.#cursor) continue;
        line.cutAt = undefined;
        this.#cut.delete(line);
        this.#dropIfEmpty(line);
      }
      return more;
    } finally {
      this.#commits = undefined;
      for (const changes of commits) this.follow(changes);
    }
  }

  #add(topic: string, key: string, isFresh: boolean): void {
    let line = this.#lines.get(topic);
    if (!line) {
      if (this.#isFull) {
        // The scan comes back for it once there is room.
        if (key < this.#cursor) this.#cursor = key;
        return;
      }
      line = { topic, keys: [], cutAt: undefined };
      this.#lines.set(topic, line);
      if (isFresh) this.#fresh.add(line);
      this.#bytes += LINE_BYTES + topic.length;
    }
    if (line.cutAt !== undefined && key >= line.cutAt) return;
    const at = lowerBound(line.keys, key);
    if (line.keys[at] === key) return;
    line.keys.splice(at, 0, key);
    this.#bytes += KEY_BYTES + key.length;
    this.#trim(line);
    while (this.#isFull && this.#keysPerLine > 1) {
      this.#keysPerLine >>= 1;
      for (const other of this.#lines.values()) this.#trim(other);
    }
  }

  #trim(line: Line): void {
    if (line.keys.length <= this.#keysPerLine) return;
    const dropped = line.keys.splice(this.#keysPerLine);
    for (const key of dropped) this.#bytes -= KEY_BYTES + key.length;
    line.cutAt = dropped[0];
    this.#cut.add(line);
  }

  #dropIfEmpty(line: Line): void {
    if (line.keys.length > 0 || line.cutAt !== undefined) return;
    this.#lines.delete(line.topic);
    this.#fresh.delete(line);
    this.#bytes -= LINE_BYTES + line.topic.length;
  }
}
