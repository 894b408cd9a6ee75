import { lowerBoundBy } from "../../../core/lower-bound.js";
import { Pacer, type WeighedSteps } from "./weight.js";

/** A call's place in the line of each of its sources. */
export interface Place {
  readonly sources: string[];
  /** Calls are numbered as they arrive. */
  readonly number: number;
  /** Present while it stands in line. */
  inLine?: { readonly left: Promise<void>; readonly leave: () => void } | undefined;
}

/**
 * Keeps arms and cancels from crowding the store, and in order.
 *
 * Their transactions enter the store in order of arrival, and only up to a total weight, so a tick or an ack never has
 * more than that ahead of it. Most calls need nothing else. One that cannot be done in its first transaction stands in
 * line for its sources, and the later calls for those sources stand behind it, while all others go on.
 */
export class ArmQueue {
  readonly #capacity: number;
  readonly #waiting = new Set<{ readonly weight: number; readonly enter: () => void }>();
  /** By source, in order of arrival. */
  readonly #lines = new Map<string, Place[]>();
  #admittedWeight = 0;
  #extraWeight = 0;
  #arrivals = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** Whether the admitted transactions have read so much more than they weighed that another `replace` or `withdraw` must wait. */
  get isOverweight(): boolean {
    return this.#extraWeight >= this.#capacity / 2;
  }

  /** Runs a transaction when there is room. It calls `charge` with the weight of what it finds beyond its own. */
  async admit<T>(ownWeight: number, transact: (charge: (weight: number) => void) => Promise<T>): Promise<T> {
    const weight = Math.min(ownWeight, this.#capacity);
    if (this.#waiting.size === 0 && this.#admittedWeight + weight <= this.#capacity) this.#admittedWeight += weight;
    else await new Promise<void>((enter) => this.#waiting.add({ weight, enter }));
    let charged = 0;
    try {
      return await transact((more) => {
        charged += more;
        this.#extraWeight += more;
      });
    } finally {
      this.#extraWeight -= charged;
      this.#admittedWeight -= weight;
      for (const next of this.#waiting) {
        if (this.#admittedWeight + next.weight > this.#capacity) break;
        this.#admittedWeight += next.weight;
        this.#waiting.delete(next);
        next.enter();
      }
    }
  }

  /** Resolves once every transaction that has been asked for so far has ended. */
  drained(): Promise<void> {
    return this.admit(this.#capacity, async () => {});
  }

  arrive(sources: string[]): Place {
    return { sources, number: this.#arrivals++, inLine: undefined };
  }

  isBehind(place: Place): boolean {
    if (this.#lines.size === 0) return false;
    return place.sources.some((source) => (this.#lines.get(source)?.[0]?.number ?? place.number) < place.number);
  }

  joinLines(place: Place): void {
    if (place.inLine) return;
    let leave = (): void => {};
    const left = new Promise<void>((resolve) => {
      leave = resolve;
    });
    place.inLine = { left, leave };
    for (const source of place.sources) this.#join(place, source);
  }

  /**
   * Like `drained` and then `joinLines`, for a place that has no sources yet and may get very many. No later call enters the
   * store until it stands in all their lines.
   */
  joinLinesOf(place: Place, bundles: readonly { readonly source: string }[]): Promise<void> {
    this.joinLines(place);
    return this.admit(this.#capacity, () => new Pacer().run(this.#joinAll(place, bundles)));
  }

  /** Resolves when no earlier call stands in any of its lines. */
  async reachFront(place: Place): Promise<void> {
    while (this.isBehind(place)) {
      for (const source of place.sources) {
        const line = this.#lines.get(source) ?? [];
        const ahead = line[positionIn(line, place) - 1];
        if (ahead) await ahead.inLine?.left;
      }
    }
  }

  leave(place: Place): void {
    if (!place.inLine) return;
    for (const source of place.sources) {
      const line = this.#lines.get(source) as Place[];
      if (line.length === 1) this.#lines.delete(source);
      else line.splice(positionIn(line, place), 1);
    }
    place.inLine.leave();
    place.inLine = undefined;
  }

  *#joinAll(place: Place, bundles: readonly { readonly source: string }[]): WeighedSteps {
    for (const { source } of bundles) {
      if (this.#join(place, source)) place.sources.push(source);
      yield 1;
    }
  }

  /** False if it stands in that line already. */
  #join(place: Place, source: string): boolean {
    const line = this.#lines.get(source);
    const position = line ? positionIn(line, place) : 0;
    if (line?.[position] === place) return false;
    if (line) line.splice(position, 0, place);
    else this.#lines.set(source, [place]);
    return true;
  }
}

/** How many in the line arrived earlier. */
function positionIn(line: readonly Place[], { number }: Place): number {
  return lowerBoundBy(line, number, (place) => place.number);
}
