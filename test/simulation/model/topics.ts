import assert from "node:assert/strict";

/** The rules of "Pausing and limiting a topic" in docs/incidents.md. */
export class Topics {
  byName = new Map();
  #fires;
  #hasReplicas;

  constructor(fires, hasReplicas) {
    this.#fires = fires;
    this.#hasReplicas = hasReplicas;
  }

  pauseTopic({ topic }) {
    this.#of(topic).paused = true;
  }

  resumeTopic({ topic }) {
    this.#of(topic).paused = false;
  }

  limitTopic({ topic, maxInFlight, rate }) {
    const controls = this.#of(topic);
    if (maxInFlight !== undefined) {
      // A replica that delivered before the limit was set does not know that others wait for its acks.
      Object.assign(controls, { maxInFlight, needsPolls: this.#hasReplicas && this.#inFlight(topic) > 0 });
    }
    if (rate) controls.rate = rate.count > 0 ? rate : undefined;
    if (!controls.rate) Object.assign(controls, { deliveredAtMs: [], hasUsedRate: false });
  }

  /** Deliveries that a clock has been set back across are in no span. */
  noteTime(nowMs) {
    for (const controls of this.byName.values()) {
      controls.deliveredAtMs = controls.deliveredAtMs.filter((atMs) => atMs <= nowMs);
    }
  }

  /** Judges a delivery that is about to be made. */
  admit({ id, topic }, nowMs) {
    const controls = this.#of(topic);
    const { paused, rate } = controls;
    assert(!paused, `${id} is delivered although ${topic} is paused`);
    assert(!this.#isFull(topic), `${id} is delivered although ${topic} has its most fires in flight`);
    if (!rate) return;
    controls.deliveredAtMs = [...controls.deliveredAtMs.filter((atMs) => atMs > nowMs - rate.perMs), nowMs];
    controls.hasUsedRate = true;
    assert(controls.deliveredAtMs.length <= rate.count, `${id} is delivered beyond the rate of ${topic}`);
  }

  /** Whether its fires may wait beside a subscriber with room. */
  mayHoldBack(topic) {
    const { paused, maxInFlight, needsPolls, hasUsedRate } = this.#of(topic);
    return paused || hasUsedRate || this.#isFull(topic) || (maxInFlight > 0 && needsPolls);
  }

  #isFull(topic) {
    const { maxInFlight } = this.#of(topic);
    return maxInFlight > 0 && this.#inFlight(topic) >= maxInFlight;
  }

  #inFlight(topic) {
    return this.#fires.where((fire) => fire.topic === topic && fire.state === "delivered").length;
  }

  #of(topic) {
    if (!this.byName.has(topic)) this.byName.set(topic, { deliveredAtMs: [] });
    return this.byName.get(topic);
  }
}
