import { AsyncLocalStorage } from "node:async_hooks";
import { LARGE_ARM } from "../../server/engine/marks.js";

const RECEIPT = { scope: "simulation", name: "last-transaction" };

/** What the engine does by itself, known by the first of these that the transaction reads. */
const CHORES = {
  takeDue: "tick",
  takeOfferable: "round",
  takeWoken: "wake",
  takeFinished: "prune",
  takeExpiredMarks: "expire",
  lockJobs: "replan",
  lockFires: "takeBack",
};

/**
 * Puts transactions and stream events into the one order in which they happened, for the model to follow.
 * Each write also stores its number, which tells after a fault how far the disk got.
 */
export class History {
  /** Transactions that have been asked for and not answered. */
  open = 0;
  #entries = [];
  #clock;
  #lastNumber = 0;
  #lastAnswered = 0;
  #starting;
  #deferred;
  /** With large Arms: the arm or cancel for which a transaction is begun. */
  #arming;

  constructor(clock) {
    this.#clock = clock;
  }

  /** An arm or cancel may then wait, and take many transactions. Returns the end of this, as it slows every promise. */
  expectLargeArms() {
    this.#arming = new AsyncLocalStorage();
    return () => this.#arming.disable();
  }

  /** Credits the transaction that `start` begins to the call. */
  attribute(call, start) {
    if (call.name === "put") return start();
    if (this.#arming && call.part === "deadlines") return this.#arming.run(call, start);
    this.#starting = call;
    const started = start();
    // Deleting a job lists its batches first, so its transaction begins later.
    if (this.#starting) this.#deferred = call;
    this.#starting = undefined;
    return started;
  }

  /** Puts wait in a queue, in order for each job, and may share a transaction. `waiting` has a replica's calls. */
  recordPuts(jobs, waiting) {
    const writePuts = jobs.writePuts.bind(jobs);
    const calls = new WeakMap();
    jobs.writePuts = (puts) => {
      for (const { wanted } of puts.filter((put) => !calls.has(put.wanted))) {
        const at = waiting.findIndex(({ id }) => id === wanted.id);
        calls.set(wanted, waiting.splice(at, 1)[0]);
      }
      const shared = puts.map(({ wanted }) => calls.get(wanted));
      this.#starting = shared.length === 1 ? shared[0] : { name: "puts", shared };
      return writePuts(puts);
    };
  }

  note(kind, details) {
    this.#entries.push({ kind, ...details, lastAnswered: this.#lastAnswered });
  }

  /** The store's `transact`, for one replica. */
  recorded(store, replica) {
    return async (work) => {
      const entry = { call: this.#starting, arming: this.#arming?.getStore(), replica, answered: false };
      this.#starting = undefined;
      this.open++;
      try {
        await store.transact((transaction) => this.#run(entry, work, transaction));
        entry.answered = true;
        this.#lastAnswered = Math.max(this.#lastAnswered, entry.number);
      } catch (error) {
        entry.answered = error.code !== "unavailable";
        throw error;
      } finally {
        this.open--;
      }
    };
  }

  /** Places a tick at the moment when it assigns, since subscribers come and go while its transaction runs. */
  recordAssignmentsWithin(dispatcher) {
    const assignWithin = dispatcher.assignWithin.bind(dispatcher);
    dispatcher.assignWithin = (transact) =>
      assignWithin((assign) =>
        transact((...parameters) => {
          assign(...parameters);
          const tick = this.#entries.findLastIndex(({ number }) => number === this.#lastNumber);
          this.#entries.push(...this.#entries.splice(tick, 1));
        }),
      );
  }

  /** The entries since the last call, and whether each transaction is on disk. */
  async take(store) {
    const entries = this.#entries.splice(0);
    const isInDoubt = entries.some((entry) => entry.number && !entry.answered);
    const receipts = isInDoubt ? await store.listMarks(RECEIPT.scope, { limit: 1 }) : undefined;
    const lastLanded = Number(receipts?.records[0]?.value ?? 0);
    // What was answered counts whatever the disk says: that is the promise.
    return entries.filter((entry) => !entry.number || entry.answered || entry.number <= lastLanded);
  }

  async #run(entry, work, transaction) {
    Object.assign(entry, { number: ++this.#lastNumber, nowMs: this.#clock.nowMs(), fires: [], jobs: [], batches: [] });
    entry.answeredBefore = this.#lastAnswered;
    if (entry.call) entry.kind = "call";
    entry.isRefused = true;
    this.#entries.push(entry);
    const changes = await work(this.#watched(transaction, entry));
    if (this.#arming) await placeArming(entry, transaction, changes);
    entry.isRefused = false;
    entry.fires = changes.fires.map(({ after }) => after);
    entry.jobs = changes.jobs;
    entry.batches = changes.batches;
    if (entry.kind === "takeBack" && changes.fires.some(({ before }) => before.state === "failed")) {
      entry.kind = "recoverSlice";
    }
    if (entry.kind === "takeBack" && changes.fires.some(({ before, after }) => before.state === after.state)) {
      entry.kind = "rewindFires";
    }
    if (Object.values(changes).every((list) => list.length === 0)) return changes;
    const [before] = await transaction.lockMarks([RECEIPT]);
    const after = { ...RECEIPT, value: String(entry.number), expiresAtMs: undefined };
    return { ...changes, marks: [...changes.marks, { before, after }] };
  }

  #watched(transaction, entry) {
    return new Proxy(transaction, {
      get:
        (_, method) =>
        (...parameters) => {
          // Planning jobs again begins like a deletion, but reads no marks.
          if (entry.kind === "replan" && method === "lockMarks")
            Object.assign(entry, { kind: "call", call: this.#deferred });
          entry.kind ??= CHORES[method];
          if (method === "haveFired") entry.hasArmed = true;
          if (method === "takeDue") Object.assign(entry, { maxBatch: parameters[1], oldestShare: parameters[1] });
          if (method === "takeDueAt") entry.maxBatch += parameters[0].length;
          return transaction[method](...parameters);
        },
    });
  }
}

/** An arm or cancel counts at its one transaction or, if it is large, at its switch. */
async function placeArming(entry, transaction, changes) {
  const [stored] = await transaction.readMarks([LARGE_ARM]);
  const written = changes.marks.find(({ after }) => after?.scope === LARGE_ARM.scope)?.after;
  const [before, after] = [stored, written].map((mark) => mark && JSON.parse(mark.value));
  entry.isAmidArm = before?.phase !== undefined;
  entry.isSwitch = after !== undefined && after.id !== before?.id;
  if (!entry.kind && (entry.isSwitch || (entry.hasArmed && !after)))
    Object.assign(entry, { kind: "call", call: entry.arming });
}
