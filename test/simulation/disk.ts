import { MemoryLevel } from "memory-level";
import { microtasks } from "./random.js";

/** A database whose writes take a while, and can fail or be the last thing that a process does. */
export class Disk {
  db = new MemoryLevel({ storeEncoding: "utf8" });
  writes = 0;
  unsyncedWrites = 0;
  /** How long a write takes, in microtasks. Transactions that run meanwhile are grouped. */
  latency = 0;
  /** The kind of the planned fault, once it has happened. */
  struck;
  /** Resolves if the planned fault is a crash, and happens. */
  crashed;
  #fault;
  #onCrash;

  constructor() {
    const newBatch = this.db.batch.bind(this.db);
    this.db.batch = () => {
      const batch = newBatch();
      const write = batch.write.bind(batch);
      batch.write = (options) => this.#write(() => write(options), options);
      return batch;
    };
  }

  /** `fault` is `{kind: "failure" | "crash", afterWrites, lands}`, or nothing. */
  plan(fault) {
    this.#fault = fault && { ...fault, atWrite: this.writes + fault.afterWrites };
    this.struck = undefined;
    this.crashed = new Promise((resolve) => {
      this.#onCrash = resolve;
    });
  }

  async #write(land, options) {
    const fault = this.#fault?.atWrite === this.writes ? this.#fault : undefined;
    this.writes++;
    if (!options?.sync) this.unsyncedWrites++;
    await microtasks(this.latency);
    if (!fault || fault.lands) await land();
    if (!fault) return;
    this.struck = fault.kind;
    if (fault.kind === "failure") throw new Error("no space left on device");
    this.#onCrash();
    // The process is dead: it never hears of this write, and so starts no other.
    await new Promise(() => {});
  }
}
