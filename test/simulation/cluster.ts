import { setImmediate } from "node:timers/promises";
import { LevelStore } from "../../server/store/level/level-store.js";
import { microtasks } from "./random.js";
import { Sidecar } from "./sidecar.js";

function ignore() {}

/**
 * The real store from one opening until the machine dies, and the sidecars on it. Several sidecars are replicas: each
 * sees the store as a shared one, and hears of the others only through it and through hints that may be late or lost.
 */
export class Cluster {
  sidecars = [];
  /** How long a hint takes, in microtasks. Absent: hints are lost. */
  hintDelay;
  #world;
  #hintListeners = [];
  #hintsInFlight = 0;
  #onHealed;

  static async open(world) {
    const cluster = new Cluster();
    const logger = { info: () => cluster.#onHealed?.(), warn: ignore, error: ignore };
    cluster.#world = world;
    cluster.store = await LevelStore.open(world.disk.db, "simulation", logger);
    world.history.open = 0;
    return cluster;
  }

  /** Starts the sidecar of that number, in the place of any that there was. */
  async start(number) {
    const { history, clock, replicaCount } = this.#world;
    this.#hintListeners[number] = undefined;
    const own = {
      transact: history.recorded(this.store, number),
      close: async () => {
        this.#hintListeners[number] = undefined;
      },
      sharing: replicaCount === 1 ? undefined : this.#sharingFor(number, clock),
    };
    const shared = (name) =>
      typeof this.store[name] === "function" ? this.store[name].bind(this.store) : this.store[name];
    const store = new Proxy(own, { get: (_, name) => (name in own ? own[name] : shared(name)) });
    this.sidecars[number] = new Sidecar(this.#world, number);
    await this.sidecars[number].start(store, String(++this.#world.startCount).padStart(10, "0"));
  }

  async stop() {
    for (const sidecar of this.sidecars) await sidecar.stop();
    await this.store.close();
  }

  /** Resolves when no engine does anything more by itself. */
  async rest() {
    do {
      for (const { engine } of this.sidecars) await engine.dispatcher.settled();
      await setImmediate();
    } while (this.#world.history.open > 0 || this.#hintsInFlight > 0);
  }

  async healed() {
    if (this.store.writable) return;
    await new Promise((resolve) => {
      this.#onHealed = resolve;
    });
  }

  isReading = (id) => this.sidecars.some((sidecar) => sidecar.isReading(id));

  #sharingFor(number, clock) {
    const send = async (hint, to) => {
      this.#hintsInFlight++;
      await microtasks(this.hintDelay);
      await this.#hintListeners[to]?.(hint);
      this.#hintsInFlight--;
    };
    return {
      clock,
      announce: (hint) => {
        if (this.hintDelay !== undefined) for (const to of this.sidecars.keys()) if (to !== number) send(hint, to);
      },
      onHint: (listener) => {
        this.#hintListeners[number] = listener;
      },
    };
  }
}
