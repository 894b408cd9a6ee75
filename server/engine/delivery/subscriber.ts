import { randomBytes } from "node:crypto";
import type { TocsinError } from "../../../core/errors.js";
import type { FireRecord } from "../records.js";
import type { Declaration } from "../rules/declare-target.js";
import { needOf } from "../rules/delivery.js";
import { type FireStream, Notifier } from "./fire-stream.js";

/** How long a subscriber that let a fire time out is passed over for others. */
const COOLDOWN_MS = 5000;

export interface SubscriberLimits {
  readonly maxInFlight: number;
  /** How many of the fires that it holds it works on at once. */
  readonly concurrency: number;
  readonly ackTimeoutMs: number;
}

export interface SubscriberEvents {
  onRoom(): void;
  onClose(): void;
}

/** One Subscribe stream, and the fires that it holds. */
export class Subscriber implements FireStream {
  readonly id = randomBytes(8).toString("base64url");
  readonly maxInFlight: number;
  readonly concurrency: number;
  readonly ackTimeoutMs: number;
  /** The attempt of each fire, by id. */
  readonly held = new Map<string, number>();
  /** Its topics that are targets', each with what it has declared of that target. */
  targets: ReadonlyMap<string, Declaration | undefined> = new Map();
  /** It has asked for no more fires, or is refused. */
  draining = false;
  /** When it let a fire time out, unless it has answered one since. */
  timedOutAtMs: number | undefined;
  /** Whoever was served longest ago is served first. */
  lastTurn = 0;
  readonly #events: SubscriberEvents;
  readonly #notifier = new Notifier();
  #unsent: FireRecord[] = [];
  /** During a recount: the fires that it held at the start, and has not been given again since. */
  #recounted: Set<string> | undefined;
  /** The last fire that it was given alone. */
  #suspectId: string | undefined;
  #refusal: TocsinError | undefined;
  #closed = false;

  constructor({ maxInFlight, concurrency, ackTimeoutMs }: SubscriberLimits, events: SubscriberEvents) {
    this.concurrency = concurrency;
    this.maxInFlight = maxInFlight;
    this.ackTimeoutMs = ackTimeoutMs;
    this.#events = events;
  }

  /** How many more fires it can take. A reader that has stopped reading gets none. */
  get room(): number {
    if (this.#suspectId !== undefined && this.held.has(this.#suspectId)) return 0;
    return this.#closed || this.draining || this.#unsent.length > 0 ? 0 : this.maxInFlight - this.held.size;
  }

  get closed(): boolean {
    return this.#closed;
  }

  get isRefused(): boolean {
    return this.#refusal !== undefined;
  }

  /** Held fires that never left the server. */
  get unsent(): readonly FireRecord[] {
    return this.#unsent;
  }

  isCoolingDown(nowMs: number): boolean {
    // The clock may have been set back since.
    return this.timedOutAtMs !== undefined && Math.abs(nowMs - this.timedOutAtMs) < COOLDOWN_MS;
  }

  hold(fire: FireRecord): void {
    this.held.set(fire.id, fire.attempt);
    if (fire.lostAttempts > 0 && needOf(fire) === "alone") this.#suspectId = fire.id;
    else if (fire.id === this.#suspectId) this.#suspectId = undefined;
    this.#recounted?.delete(fire.id);
    this.#unsent.push(fire);
    this.#notifier.notify();
  }

  release(fireId: string): void {
    this.held.delete(fireId);
    if (this.#endsInRefusal()) this.#notifier.notify();
  }

  /** It gets no more fires, and its stream fails once it holds none, so that work under way is not cut off. */
  refuse(refusal: TocsinError): void {
    // One that is leaving anyway, as after a reload of its file, has nothing to be told.
    if (this.draining) return;
    this.draining = true;
    this.#refusal = refusal;
    if (this.#endsInRefusal()) this.#notifier.notify();
  }

  /** Returns the ids of the fires to ask the store about. Give `endRecount` the answer. */
  beginRecount(): string[] {
    this.#recounted = new Set(this.held.keys());
    return [...this.#recounted];
  }

  /** Forgets and returns the fires that it no longer holds. Those that it was given meanwhile stay. */
  endRecount(stillHeld: readonly string[]): string[] {
    for (const fireId of stillHeld) this.#recounted?.delete(fireId);
    const gone = [...(this.#recounted ?? [])];
    for (const fireId of gone) this.release(fireId);
    this.#recounted = undefined;
    return gone;
  }

  async next(quietMs?: number): Promise<FireRecord[] | undefined> {
    if (!this.#closed && this.#unsent.length === 0 && !this.#endsInRefusal()) await this.#notifier.wait(quietMs);
    if (this.#closed) return undefined;
    if (this.#endsInRefusal()) throw this.#refusal;
    // Some may have timed out, or been acknowledged by id, while the reader was away.
    const fires = this.#unsent.filter((fire) => this.held.has(fire.id));
    this.#unsent = [];
    this.#events.onRoom();
    return fires;
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#notifier.notify();
    this.#events.onClose();
  }

  #endsInRefusal(): boolean {
    return this.#refusal !== undefined && this.held.size === 0;
  }
}
