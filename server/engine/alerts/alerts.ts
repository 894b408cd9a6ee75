// Turns failures and long waits into fires on the alert topic; rules/alert.ts says what they hold and when they are due.
//
// The transaction that fails a fire also adds it to one mark of bounded size, and the transaction that makes an alert
// removes that mark. So whatever crashes, and however many replicas look, each failure is in the mark or in an alert.
// A long wait needs no such record, since it can be seen in the store for as long as it lasts.

import { DEFAULT_MAX_ATTEMPTS } from "../../../core/limits.js";
import { isTargetTopic } from "../../../core/targets.js";
import type { FireIds } from "../fire-ids.js";
import { lastAlertKey, MarkSet, UNREPORTED_FAILURES } from "../marks.js";
import { type FireRecord, isUnfinished, type Mark, type MarkKey, payloadJsonOf } from "../records.js";
import {
  ALERT_SOURCE,
  type AlertKind,
  addFailures,
  type Backlog,
  type Failures,
  failuresIn,
  type LastAlert,
  type Turn,
  turnOfFailures,
  turnOfWaiting,
  unnamedCount,
} from "../rules/alert.js";
import { skip } from "../rules/delivery.js";
import { newFire } from "../rules/new-fire.js";
import type { AlertSettings } from "../settings.js";
import type { Changes, Transaction } from "../store.js";
import type { Transactor, Work } from "../transactor.js";
import { Backlogs } from "./backlogs.js";
import { failuresOf, failuresPayload, type Payload, waitingPayload } from "./payload.js";

/** With this many of a kind's alerts unfinished, the next waits for one of them, and gathers what happens meanwhile. */
const MAX_UNFINISHED = 5;
/** How often the queues are looked at. The first look also waits this long, for subscribers to come back. */
const LOOK_EVERY_MS = 10_000;

interface Alert extends Turn {
  readonly payload: Payload;
  readonly namesAllTopics: boolean;
}

/** Makes a kind's alert within its transaction, unless none is due after all. `failed` are those that it replaces. */
type Compose = (
  earlier: { last: LastAlert | undefined; failed: readonly FireRecord[] },
  ...context: Parameters<Work<unknown>>
) => Promise<Alert | undefined>;

/** The last step of every transaction. It reads and writes nothing unless a fire has failed. */
export function recordFailures({ topic }: AlertSettings): Work<void> {
  return async (transaction, changes) => {
    const failures = failuresIn(changes.fires, topic);
    if (!failures) return;
    const [before] = await transaction.lockMarks([UNREPORTED_FAILURES]);
    changes.marks.push({ before, after: markOf(UNREPORTED_FAILURES, addFailures(valueIn(before), failures)) });
  };
}

export class Alerts {
  readonly #transactor: Transactor;
  readonly #fireIds: FireIds;
  readonly #topic: string;
  readonly #backlogs: Backlogs;
  readonly #lookEveryMs: number;

  constructor(transactor: Transactor, fireIds: FireIds, settings: AlertSettings) {
    this.#transactor = transactor;
    this.#fireIds = fireIds;
    this.#topic = settings.topic;
    this.#backlogs = new Backlogs(transactor, settings);
    this.#lookEveryMs = Math.min(LOOK_EVERY_MS, settings.afterMs);
  }

  /** For the alarms of a real clock, which run each about once a second. */
  tasks(): (() => Promise<number | undefined>)[] {
    const { clock } = this.#transactor;
    let lookedAtMs = clock.nowMs();
    const look = async () => {
      if (Math.abs(clock.nowMs() - lookedAtMs) < this.#lookEveryMs) return undefined;
      lookedAtMs = clock.nowMs();
      return this.checkWaiting();
    };
    return [() => this.checkFailures(), look];
  }

  /** Raises an alert for the unreported failures if one is due, and otherwise says when one will be. */
  async checkFailures(): Promise<number | undefined> {
    const { store, clock } = this.#transactor;
    const marks = new MarkSet(await store.readMarks([UNREPORTED_FAILURES, lastAlertKey("failures")]));
    const failures = valueIn<Failures>(marks.get(UNREPORTED_FAILURES));
    if (!failures) return undefined;
    const last = valueIn<LastAlert>(marks.get(lastAlertKey("failures")));
    return this.#raise("failures", last, turnOfFailures(last, failures, clock.nowMs()), composeFailures);
  }

  /** Likewise for the topics that have waited too long. */
  async checkWaiting(): Promise<number | undefined> {
    const { store, clock } = this.#transactor;
    const backlogs = await this.#backlogs.look();
    const nowMs = clock.nowMs();
    const overdue = backlogs.filter(({ overdueAtMs }) => overdueAtMs <= nowMs);
    let nextAtMs = Number.POSITIVE_INFINITY;
    for (const { overdueAtMs } of backlogs) if (overdueAtMs > nowMs) nextAtMs = Math.min(nextAtMs, overdueAtMs);
    if (overdue.length > 0) {
      const last = valueIn<LastAlert>((await store.readMarks([lastAlertKey("waiting")]))[0]);
      const dueAtMs = await this.#raise("waiting", last, turnOfWaiting(last, overdue, nowMs), composeWaiting(overdue));
      nextAtMs = Math.min(nextAtMs, dueAtMs ?? nextAtMs);
    }
    return Number.isFinite(nextAtMs) ? nextAtMs : undefined;
  }

  /** `seen` and its `turn` come from plain reads, which spare most checks a transaction. Another replica may be first. */
  async #raise(
    kind: AlertKind,
    seen: LastAlert | undefined,
    turn: Turn,
    compose: Compose,
  ): Promise<number | undefined> {
    const { store, clock } = this.#transactor;
    if (turn.dueAtMs > clock.nowMs()) return turn.dueAtMs;
    if (seen && this.#isHeldBy(await store.readFires(seen.fireIds))) return undefined;
    await this.#transactor.commit(async (transaction, changes, nowMs) => {
      // Fires before the mark of the failures, as in the transactions that fail them, so that neither waits for ever.
      const [before] = await transaction.lockMarks([lastAlertKey(kind)]);
      const last = valueIn<LastAlert>(before);
      if (last?.number !== seen?.number) return;
      const earlier = last ? await transaction.lockFires(last.fireIds) : [];
      // Failed fires are kept for ever, so with a chat that is down these too would pile up.
      const failed = earlier.filter(({ state }) => state === "failed");
      const alert = await compose({ last, failed }, transaction, changes, nowMs);
      if (!alert) return;
      for (const fire of failed) changes.fires.push({ before: fire, after: skip(fire, "replaced", nowMs) });
      const number = (last?.number ?? 0) + 1;
      const fire = this.#newFire(`${kind}-${number}`, alert.payload, nowMs);
      const next: LastAlert = {
        number,
        atMs: nowMs,
        step: alert.step,
        topics: alert.payload.topics.map(({ topic }) => topic),
        namesAllTopics: alert.namesAllTopics,
        fireIds: [...this.#unfinished(earlier), fire].map(({ id }) => id),
      };
      changes.fires.push({ after: fire });
      changes.marks.push({ before, after: markOf(lastAlertKey(kind), next) });
    });
    return undefined;
  }

  #isHeldBy(earlier: readonly FireRecord[]): boolean {
    return this.#unfinished(earlier).length >= MAX_UNFINISHED;
  }

  /** Those left on an earlier alert topic, perhaps a mistyped one, must not hold up this one's. */
  #unfinished(earlier: readonly FireRecord[]): FireRecord[] {
    return earlier.filter((fire) => isUnfinished(fire) && fire.topic === this.#topic);
  }

  #newFire(claimId: string, payload: Payload, nowMs: number): FireRecord {
    const payloadJson = JSON.stringify(payload);
    const draft = {
      topic: this.#topic,
      scheduledAtMs: nowMs,
      maxAttempts: isTargetTopic(this.#topic) ? undefined : DEFAULT_MAX_ATTEMPTS,
      skipReason: undefined,
      traceparent: undefined,
      deadline: { source: ALERT_SOURCE, claimId, runId: ALERT_SOURCE, fromManifest: false, payloadJson },
      job: undefined,
    };
    return newFire(this.#fireIds.sequence(nowMs)(), draft, nowMs);
  }
}

async function composeFailures(
  { last, failed }: Parameters<Compose>[0],
  transaction: Transaction,
  changes: Changes,
  nowMs: number,
): Promise<Alert | undefined> {
  const [before] = await transaction.lockMarks([UNREPORTED_FAILURES]);
  const unreported = valueIn<Failures>(before);
  if (!unreported) return undefined;
  changes.marks.push({ before });
  // Nobody has seen what a failed alert held.
  const failures = failed.map((fire) => failuresOf(payloadJsonOf(fire) as string)).reduce(addFailures, unreported);
  return {
    ...turnOfFailures(last, unreported, nowMs),
    payload: failuresPayload(failures),
    namesAllTopics: unnamedCount(failures, failures.topics) === 0,
  };
}

function composeWaiting(overdue: readonly Backlog[]): Compose {
  return async ({ last }, _transaction, _changes, nowMs) => {
    const payload = waitingPayload(overdue, nowMs);
    return {
      ...turnOfWaiting(last, overdue, nowMs),
      payload,
      namesAllTopics: payload.topics.length === overdue.length,
    };
  };
}

function markOf(key: MarkKey, value: Failures | LastAlert): Mark {
  return { ...key, value: JSON.stringify(value), expiresAtMs: undefined };
}

function valueIn<T>(mark: Mark | undefined): T | undefined {
  return mark && JSON.parse(mark.value);
}
