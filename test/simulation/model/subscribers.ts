import assert from "node:assert/strict";
import { isUnfinished } from "./fires.js";

/** Who may be given which fire. The engine chooses among them, and its choice is judged here. */
export class Subscribers {
  byId = new Map();
  #fires;
  #topics;
  #hasReplicas;

  constructor(fires, topics, hasReplicas) {
    this.#topics = topics;
    this.#hasReplicas = hasReplicas;
    this.#fires = fires;
  }

  subscribe({ id, replica, topics, maxInFlight, concurrency = 1, ackTimeoutMs }) {
    this.byId.set(id, {
      replica,
      topics,
      maxInFlight,
      concurrency,
      ackTimeoutMs,
      state: "open",
      unread: new Map(),
      given: new Set(),
    });
  }

  /** `state` is "draining" or "closed". */
  become({ id, state }) {
    this.byId.get(id).state = state;
  }

  /** The server ends the streams itself, which says nothing against their fires. */
  stop({ replica }) {
    for (const subscriber of this.byId.values()) subscriber.isStopping ||= subscriber.replica === replica;
  }

  /** The process of one replica has ended, or else every process. */
  die({ replica }) {
    for (const [id, subscriber] of this.byId) {
      if (replica !== undefined && replica !== subscriber.replica) continue;
      subscriber.state = "dead";
      this.byId.delete(id);
    }
  }

  round({ kind, fires, number, replica, answered }, nowMs) {
    for (const { id, holder, waitMs } of fires) {
      const fire = this.#fires.byId.get(id);
      assert(fire && isReady(fire), `${id} is offered while it is held, finished or backing off`);
      const rivals = this.#rivalsOf(fire);
      if (!holder) {
        assert(
          waitMs === undefined || isSuspect(fire) || rivals.length > 0,
          `${id} steps aside although it is no suspect`,
        );
        if (waitMs === undefined) this.#fires.withhold(fire, nowMs);
        else Object.assign(fire, { untilMs: nowMs + waitMs, waitMs });
        continue;
      }
      assert(!rivals.some(({ delivery }) => delivery), `overlap: ${id} is retried beside another fire of its job`);
      const subscriber = this.byId.get(holder);
      assert(subscriber.state === "open", `${id} goes to a subscriber that is ${subscriber.state}`);
      assert(carries(subscriber, fire), `${id} goes to a subscriber of other topics`);
      const held = this.#fires.where(({ delivery }) => delivery?.subscriber === subscriber && delivery.isKnown);
      assert(held.length < subscriber.maxInFlight, `maxInFlight: ${id} goes to a subscriber that is full`);
      assert(mayTake(subscriber, held, fire), `only the culprit may fail: ${id} goes to a subscriber that is busy`);
      // A tick does not look into the queue, so it may not know yet of what another replica has put there.
      const isKnown = ({ writtenBy = replica }) => kind !== "tick" || writtenBy === replica;
      const oldest = this.#queueOf(subscriber).find(
        (other) => other === fire || (other.topic === fire.topic && isKnown(other)),
      );
      assert(oldest === fire, `oldest first: ${id} overtakes ${oldest.id}`);
      this.#topics.admit(fire, nowMs);
      // A write that landed but was not answered is known to the disk only, until its ack timeout passes.
      const delivery = { subscriber, number, isKnown: answered, isRead: false, isSuspect: isSuspect(fire) };
      this.#fires.deliver(fire, delivery, nowMs);
      if (!answered) continue;
      subscriber.unread.set(`${id} attempt ${fire.attempt}`, delivery);
      subscriber.given.add(id);
    }
  }

  read({ id, fires, lastAnswered }) {
    const { unread } = this.byId.get(id);
    for (const fire of fires) {
      const key = `${fire.id} attempt ${fire.attempt}`;
      const delivery = unread.get(key);
      assert(delivery?.number <= lastAnswered, `at most once: ${key} is sent twice, or before it is on disk`);
      delivery.isRead = true;
      unread.delete(key);
    }
  }

  takeBack({ fires }, nowMs) {
    for (const { id, handBacks } of fires) {
      const fire = this.#fires.byId.get(id);
      const { state, isStopping: wasStopping } = fire?.delivery?.subscriber ?? {};
      const isStopping = state === "closed" && wasStopping;
      // A replica cannot tell the subscribers of a dead one from those of a live one.
      assert(
        state === "closed" || (state === "dead" && !this.#hasReplicas),
        `${id} is taken back although no subscriber left it`,
      );
      // The engine cannot know that an unanswered round sent nothing, and may count it as its ack timeout would.
      const isUnused = fire.delivery.isKnown ? !fire.delivery.isRead : handBacks > fire.handBacks;
      if (state === "closed" && isUnused) this.#fires.handBack(fire, 0, nowMs);
      else this.#fires.release(Object.assign(fire, { lost: fire.lost + (isStopping ? 0 : 1) }), 0, nowMs);
    }
  }

  /** For an engine at rest: it has left no delivery undone. */
  checkServed(isReading) {
    const open = [...this.byId].filter(([, { state }]) => state === "open");
    for (const fire of this.#fires.byId.values()) {
      if (fire.delivery) {
        const { subscriber, isKnown, isRead } = fire.delivery;
        const isLeft =
          (subscriber.state === "dead" && !this.#hasReplicas) || (isKnown && subscriber.state === "closed");
        assert(!isLeft, `at least once: ${fire.id} stays with a subscriber that is gone`);
        const isUnsent = isKnown && !isRead && open.some(([id, other]) => other === subscriber && isReading(id));
        assert(!isUnsent, `at least once: ${fire.id} used an attempt and was not sent`);
      } else if (isReady(fire) && !this.#topics.mayHoldBack(fire.topic)) {
        // One that is full or stalled may be preferred to one that let a fire time out.
        const takers = open.filter(([, subscriber]) => carries(subscriber, fire));
        const areIdle =
          takers.length > 0 && takers.every(([id, taker]) => isReading(id) && this.#seemsToHaveRoom(taker));
        assert(!areIdle, `at least once: ${fire.id} waits although its subscribers have room`);
      }
    }
  }

  /** The fires that one which was retried in bulk may have to wait for. A deleted job's policy has gone with it. */
  #rivalsOf(fire) {
    if (!fire.isInLine || fire.job.isDeleted || !["wait", "skip"].includes(fire.job.definition.overlap)) return [];
    return this.#fires.where((other) => other !== fire && other.job === fire.job && isUnfinished(other));
  }

  /** Oldest first. Between replicas, whose fires may be made in the same millisecond, the ids say which that is. */
  #queueOf(subscriber) {
    const queue = this.#fires.where((fire) => isReady(fire) && carries(subscriber, fire));
    return this.#hasReplicas ? queue.sort((a, b) => (a.id < b.id ? -1 : 1)) : queue;
  }

  /** A fire that came back to its last holder by an unanswered round looks to the engine as if it had never left. */
  #seemsToHaveRoom(subscriber) {
    const held = this.#fires.where(
      ({ id, delivery }) => delivery?.subscriber === subscriber && subscriber.given.has(id),
    );
    // It may be any topic's turn, and that topic's oldest fire may need more than room.
    const heads = new Map(
      this.#queueOf(subscriber)
        .reverse()
        .map((fire) => [fire.topic, fire]),
    );
    return held.length < subscriber.maxInFlight && [...heads.values()].every((fire) => mayTake(subscriber, held, fire));
  }
}

function isLastAttempt({ used, maxAttempts }) {
  return used + 1 === maxAttempts;
}

function isSuspect(fire) {
  return fire.lost >= (isLastAttempt(fire) ? 1 : 2);
}

/** A suspect is held alone, and a last attempt never waits in its subscriber's queue. */
function mayTake({ concurrency }, held, fire) {
  if (held.some(({ delivery }) => delivery.isSuspect)) return false;
  return held.length < (isSuspect(fire) ? 1 : isLastAttempt(fire) ? concurrency : Infinity);
}

function isReady({ state, untilMs }) {
  return state === "waiting" && untilMs === undefined;
}

function carries({ topics }, { topic }) {
  return topics.length === 0 || topics.includes(topic);
}
