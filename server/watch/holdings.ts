import type { Holding } from "../engine/marks.js";
import type { WatchedSources } from "../engine/watched-sources.js";

interface Lapse {
  readonly holding: Holding;
  mustCancel: boolean;
  /** It has lasted through a rescan. */
  isOld: boolean;
}

/**
 * Which name in a folder holds which source. A holding lapses when its file goes or names another source.
 * A run is then cancelled at once, which arming undoes. Its pins go a whole rescan later, so that a file
 * that is renamed, or deleted and written again, fires nothing twice. Memory changes after the store has,
 * so any call can be repeated after a failure.
 */
export class Holdings {
  readonly #stored: WatchedSources;
  readonly #held = new Map<string, Holding[]>();
  readonly #lapses = new Map<string, Lapse>();

  static async load(stored: WatchedSources): Promise<Holdings> {
    const holdings = new Holdings(stored);
    for (const holding of await stored.list())
      holdings.#held.set(holding.name, [...holdings.of(holding.name), holding]);
    return holdings;
  }

  private constructor(stored: WatchedSources) {
    this.#stored = stored;
  }

  get watchId(): string {
    return this.#stored.watchId;
  }

  names(): Iterable<string> {
    return this.#held.keys();
  }

  of(name: string): readonly Holding[] {
    return this.#held.get(name) ?? [];
  }

  async hold(holdings: readonly Holding[]): Promise<void> {
    const isKnown = ({ name, source, isRun, device }: Holding) =>
      this.of(name).some((held) => held.source === source && held.isRun === isRun && held.device === device);
    await this.#stored.remember(holdings.filter((holding) => !isKnown(holding)));
    for (const holding of holdings) {
      this.lapse(holding.name);
      this.#lapses.delete(keyOf(holding));
      this.#held.set(holding.name, [holding]);
    }
  }

  lapse(name: string): void {
    for (const holding of this.of(name)) {
      this.#lapses.set(keyOf(holding), { holding, mustCancel: holding.isRun, isOld: false });
    }
    this.#held.delete(name);
  }

  /** Returns the names that hold a lapsed run's source too, as a copy of it does: theirs is now the last word. */
  async cancelLapsedRuns(): Promise<string[]> {
    const lapses = [...this.#lapses.values()].filter((lapse) => lapse.mustCancel);
    if (lapses.length === 0) return [];
    const sources = new Set(lapses.map(({ holding }) => holding.source));
    const heirs = [...this.#held.values()].flat().filter(({ source }) => sources.has(source));
    for (const { source, isRun } of heirs) if (isRun) sources.delete(source);
    await this.#stored.cancelRuns([...sources]);
    for (const lapse of lapses) lapse.mustCancel = false;
    return heirs.map(({ name }) => name);
  }

  /** Call it after each rescan. */
  async forgetOldLapses(): Promise<void> {
    const lapses = [...this.#lapses.values()];
    const old = lapses.filter((lapse) => lapse.isOld).map(({ holding }) => holding);
    if (old.length > 0) {
      const sources = new Set(old.map(({ source }) => source));
      for (const { source } of [...this.#held.values()].flat()) sources.delete(source);
      for (const { holding, isOld } of lapses) if (!isOld) sources.delete(holding.source);
      await this.#stored.release([...sources]);
      await this.#stored.forget(old);
      for (const holding of old) this.#lapses.delete(keyOf(holding));
    }
    for (const lapse of lapses) lapse.isOld = true;
  }
}

function keyOf({ name, source }: Holding): string {
  return `${name}/${source}`;
}
