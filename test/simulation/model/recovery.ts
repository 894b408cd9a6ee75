import assert from "node:assert/strict";

/** The rules of "Retrying or discarding in bulk" in docs/incidents.md, for one call at a time. */
export class Recovery {
  #fires;
  #call;
  /** What the call must reach unless something else changes it first: each fire, and when it had failed. */
  #owed = new Map();
  #owedCount = 0;
  #taken = [];

  constructor(fires) {
    this.#fires = fires;
  }

  /** The call begins. Its slices are transactions of their own. */
  recoverMany(call, nowMs) {
    const failedByMs = call.failedByMs ?? (call.isAlone ? Infinity : nowMs);
    const owed = this.#fires.where((fire) => isChosen(fire, call.query) && fire.finishedAtMs <= failedByMs);
    this.#call = call;
    this.#owed = new Map(owed.map((fire) => [fire, fire.finishedAtMs]));
    this.#owedCount = owed.length;
    this.#taken = [];
  }

  slice({ fires }, nowMs) {
    const { query, failedByMs = Infinity, dryRun, discard } = this.#call;
    assert(!dryRun, "a dry run changes nothing");
    for (const { id, wakeAtMs } of fires) {
      const fire = this.#fires.byId.get(id);
      assert(isChosen(fire, query), `${id} is recovered although it is not among the failed fires that were chosen`);
      assert(fire.finishedAtMs <= failedByMs, `${id} is recovered although it failed after failedBy`);
      assert(id > (this.#taken.at(-1) ?? ""), `${id} is recovered twice, or after a younger fire`);
      if (discard) this.#fires.skip(Object.assign(fire, { wasDiscarded: true }), "discarded", nowMs);
      else this.#retry(fire, (wakeAtMs ?? nowMs) - nowMs, nowMs);
      this.#taken.push(id);
    }
  }

  /** The call has answered. */
  end({ count }) {
    if (this.#call.isAlone) assert.equal(count, this.#owedCount, "a recovery miscounts the failed fires");
    if (this.#call.dryRun) return;
    assert.equal(count, this.#taken.length, "a recovery miscounts what it did");
    assert(this.#owed.size === 0, `a recovery left out ${Array.from(this.#owed.keys(), ({ id }) => id)}`);
  }

  /** After each transaction. */
  forgetChanged() {
    for (const [fire, failedAtMs] of this.#owed) {
      const isUnchanged = fire.state === "failed" && fire.finishedAtMs === failedAtMs;
      if (!isUnchanged || !this.#fires.byId.has(fire.id)) this.#owed.delete(fire);
    }
  }

  /** Beside other actions, the count and the clock that a spread goes by are the engine's to choose. */
  #retry(fire, delayMs, nowMs) {
    const { spreadMs = 0, isAlone } = this.#call;
    const evenMs = Math.floor((spreadMs * this.#taken.length) / this.#owedCount);
    assert(isAlone ? delayMs === evenMs : delayMs <= spreadMs, `${fire.id} is out of its turn in the spread`);
    this.#fires.recover({ fireId: fire.id }, nowMs);
    fire.isInLine = fire.job !== undefined;
    if (delayMs > 0) Object.assign(fire, { untilMs: nowMs + delayMs, waitMs: delayMs });
  }
}

function isChosen(fire, { topic, jobId, source }) {
  return (
    fire.state === "failed" &&
    (topic === undefined || fire.topic === topic) &&
    (jobId === undefined || fire.job?.id === jobId) &&
    (source === undefined || fire.claim?.startsWith(`${source}/`) === true)
  );
}
