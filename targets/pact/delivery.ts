// What the executor does with one delivery of a fire.
//
// The journal comes first. If it has a command for the fire's key, that is followed, whatever has since become of the
// target, the job or the time. Only when the entry allows a new command do the target's rules apply, and a refusal is
// then written to the entry as a command would be. So of two executors that disagree, both report what the first wrote.

import { type JsonValue, toJson } from "@bufbuild/protobuf";
import { type Timestamp, timestampMs, ValueSchema } from "@bufbuild/protobuf/wkt";
import { HandlerError, PermanentError, RetryLater } from "../../client/worker/handler.js";
import { spanMs } from "../../core/messages.js";
import type { PactResult, PactTransactionResult } from "../../core/pact/result.js";
import { formatDuration } from "../../core/schedule/duration.js";
import { TARGET_TOPIC_PREFIX } from "../../core/targets.js";
import { type Fire, FireCause, JobMode } from "../../gen/tocsin/v1/fire_pb.js";
import { isDryRun } from "../target.js";
import { checkBudget, takeBudget } from "./journal/budget.js";
import type { Entry, Mode } from "./journal/entry.js";
import { isIdempotencyKey, Overtaken } from "./journal/journal.js";
import type { Destination, LoadedTarget } from "./loaded-target.js";
import { nonceOf, type Params, paramsOf, planSteps, prepare } from "./prepare.js";
import { errorOf, executionFacts, gasFacts, refusedResult, resultOf, summary } from "./report.js";
import { messageOf, Refuse, Wait } from "./stops.js";
import { auditOutcomes, confirmFailure, track, type Workplace } from "./tracker.js";

export const DEFAULT_POLL_INTERVAL_MS = 5000;
/** Any other cause, such as one that a later sidecar adds, might repeat an occurrence under a new key. */
const SENDING_CAUSES = [FireCause.SCHEDULE, FireCause.MANUAL, FireCause.BATCH];

export class Delivery {
  readonly pollIntervalMs: number;
  readonly #work: Workplace;
  readonly #fire: Fire;
  readonly #signal: AbortSignal;
  readonly #target: LoadedTarget | undefined;
  readonly #mode: Mode;
  readonly #scheduledAtMs: number;
  /** How long the entry was when this delivery first had its say. */
  #firstLength: number | undefined;

  constructor(work: Workplace, fire: Fire, signal: AbortSignal) {
    const { topic, timer } = fire;
    this.#work = work;
    this.#fire = fire;
    this.#signal = signal;
    this.#target = topic.startsWith(TARGET_TOPIC_PREFIX)
      ? work.targets().get(topic.slice(TARGET_TOPIC_PREFIX.length))
      : undefined;
    this.#mode = timer.case === "job" && timer.value.mode !== JobMode.LIVE ? "test" : "live";
    this.#scheduledAtMs = timestampMs(fire.scheduledAt as Timestamp);
    this.pollIntervalMs = this.#target?.settings.pollIntervalMs ?? DEFAULT_POLL_INTERVAL_MS;
  }

  /** As a `FireHandler`. Whatever leaves the outcome open hands the fire back, and so uses no attempt. */
  async run(): Promise<PactResult> {
    const { idempotencyKey: key } = this.#fire;
    if (!isIdempotencyKey(key))
      throw new PermanentError("not sent: the fire has no idempotency key; upgrade the sidecar");
    let result: PactResult | undefined;
    try {
      result = isDryRun(this.#fire) ? await this.#simulate(true) : await this.#decide();
    } catch (error) {
      if (error instanceof HandlerError || error instanceof RetryLater) throw error;
      if (!this.#signal.aborted) this.#work.warn(key, error);
    }
    if (!result) throw new RetryLater(this.pollIntervalMs);
    const error = errorOf(result);
    if (error) throw new PermanentError(error, { result });
    return result;
  }

  async #decide(): Promise<PactResult | undefined> {
    for (;;) {
      this.#signal.throwIfAborted();
      try {
        return await this.#advance(await this.#work.journal.read(this.#fire.idempotencyKey));
      } catch (error) {
        if (!(error instanceof Overtaken)) throw error;
      }
    }
  }

  /** Undefined while a command is pending. */
  async #advance(entry: Entry): Promise<PactResult | undefined> {
    const { id: fireId } = this.#fire;
    const hasWork = entry.plan !== undefined || entry.submissions.length > 0;
    if (!hasWork && this.#mode === "test" && this.#target && !this.#target.test) return this.#simulate(false);
    if (!entry.isOpen || !entry.fireIds.has(fireId)) await this.#work.journal.append(entry, { type: "fire", fireId });
    this.#firstLength ??= entry.length;
    for (;;) {
      if (entry.pending) await track(this.#work, entry, this.#signal);
      if (entry.pending) return undefined;
      await auditOutcomes(this.#work, entry, this.#signal);
      if (!entry.allowsCommand || this.#isRefused(entry)) return resultOf(entry);
      await this.#start(entry);
    }
  }

  /**
   * A refusal holds for the attempt that it answered, and for any that was under way. A recovered fire tries again, and
   * is known by the error that it keeps. One without may come from a restore, after a person has paid in another way.
   */
  #isRefused({ refusal, isRefusalLifted }: Entry): boolean {
    if (!refusal?.delivery || isRefusalLifted) return false;
    if (this.#fire.error === "") return true;
    const { fireId, attempt } = refusal.delivery;
    return (
      refusal.index >= (this.#firstLength as number) || (fireId === this.#fire.id && attempt === this.#fire.attempt)
    );
  }

  /** Adds a plan, a command or a refusal to the entry. */
  async #start(entry: Entry): Promise<void> {
    const { journal } = this.#work;
    const to = this.#destination();
    const { origin, settings } = to;
    const step = entry.plan?.steps[entry.successes];
    try {
      this.#checkCause();
      this.#checkSameWork(entry, to);
      const previous = entry.submissions.at(-1);
      if (previous) await confirmFailure(this.#work, previous, this.#signal);
      await this.#checkTime(entry, to);
      const payload = entry.plan ? entry.plan.payload : this.#payload();
      const params = paramsOf(to, payload);
      if (settings.resolver !== undefined && !entry.plan) {
        const steps = await this.#plan(to, params, false);
        this.#signal.throwIfAborted();
        return await journal.append(entry, { type: "plan", ...origin, resolver: settings.resolver, payload, steps });
      }
      const name = nonceOf(entry.key, entry.submissions.length);
      const { execution, ...command } = await prepare(to, step, params, name, this.#signal);
      // The node may have been slow.
      await this.#checkTime(entry, to);
      const excess = await takeBudget(
        journal,
        { settings, mode: origin.mode, texts: params.texts, nowMs: Date.now() },
        name,
      );
      if (excess) throw new Refuse(excess);
      this.#signal.throwIfAborted();
      const place = { ...origin, node: to.place.address.plainUrl, confirmations: settings.confirmations };
      await journal.append(entry, { type: "command", ...place, ...command, step: step?.name, gas: execution.gas });
    } catch (error) {
      if (error instanceof HandlerError) {
        const earlier = entry.submissions.flatMap(({ outcome }) => outcome ?? []);
        const result = summary(this.#mode, [...earlier, refusedResult(origin, undefined, error.message)]);
        throw new HandlerError(errorOf(result), { result });
      }
      if (!(error instanceof Refuse)) throw error;
      await journal.append(entry, {
        type: "refusal",
        target: origin.target,
        mode: this.#mode,
        result: { ...refusedResult(origin, step?.name, error.message), ...(error.needsOrder && { needsOrder: true }) },
        needsOrder: error.needsOrder,
        delivery: { fireId: this.#fire.id, attempt: this.#fire.attempt },
      });
    }
  }

  /** Pre-flights each transaction against the chain as it is. It signs and stores nothing. */
  async #simulate(dryRun: boolean): Promise<PactResult> {
    if (!this.#target) throw new PermanentError(`not sent: this executor has no Pact target for ${this.#fire.topic}`);
    const to = this.#destination();
    const { origin, settings } = to;
    const { network, chain } = origin;
    const results: PactTransactionResult[] = [];
    let name: string | undefined;
    try {
      if (!dryRun) {
        this.#checkCause();
        this.#checkLateness(to, 0);
      }
      const params = paramsOf(to, this.#payload());
      for (const step of settings.resolver === undefined ? [undefined] : await this.#plan(to, params, true)) {
        name = step?.name;
        const nonce = nonceOf(this.#fire.idempotencyKey, results.length);
        const { execution, ...command } = await prepare(to, step, params, nonce, this.#signal);
        const spending = { settings, mode: this.#mode, texts: params.texts, nowMs: Date.now() };
        const excess = await checkBudget(this.#work.journal, spending, results.length + 1);
        if (excess) throw new Refuse(excess);
        const facts = { ...gasFacts({ ...command, gas: execution.gas }), ...executionFacts(execution) };
        results.push({ status: "simulated", step: name, network, chain, ...facts });
      }
    } catch (error) {
      // A dry run is not offered again, so it answers with whatever stopped it.
      if (!dryRun && !(error instanceof Refuse || error instanceof HandlerError)) throw error;
      const note = results.length > 0 ? " (the steps before it have not really run)" : "";
      results.push(refusedResult(origin, name, messageOf(error) + note));
    }
    return summary(this.#mode, results);
  }

  /** In test mode without a test node this is the live one, which `#checkSameWork` lets nothing be sent to. */
  #destination(): Destination {
    // Another executor may have the target, or this one after its next update.
    if (!this.#target) throw new Wait(`this executor has no Pact target for ${this.#fire.topic}`);
    return this.#target[this.#mode] ?? this.#target.live;
  }

  #payload(): JsonValue {
    const payload = this.#fire.timer.value?.payload;
    return payload ? toJson(ValueSchema, payload) : null;
  }

  #plan(to: Destination, { values: params }: Params, dryRun: boolean) {
    const { idempotencyKey } = this.#fire;
    const scheduledAt = new Date(this.#scheduledAtMs);
    return planSteps(to, { idempotencyKey, scheduledAt, mode: this.#mode, dryRun, params, signal: this.#signal });
  }

  #checkCause(): void {
    const { timer } = this.#fire;
    if (timer.case === "deadline" || (timer.case === "job" && SENDING_CAUSES.includes(timer.value.cause))) return;
    throw new Refuse(
      "only a deadline, or a job's scheduled, manual or batch run, may send; any other could repeat a payment",
    );
  }

  /** The commands of one occurrence are all of one target and mode, and a plan holds only where it was made. */
  #checkSameWork({ plan, submissions }: Entry, { origin, settings }: Destination): void {
    if (origin.mode !== this.#mode) throw new Refuse("the job is in test mode, and the target has no test node");
    const first = plan ?? submissions[0]?.command;
    if (first && (first.target !== origin.target || first.mode !== origin.mode)) {
      throw new Refuse(
        `the occurrence began with the target ${first.target} in ${first.mode} mode, and can only go on so`,
      );
    }
    if (
      plan &&
      (plan.network !== origin.network || plan.chain !== origin.chain || plan.resolver !== settings.resolver)
    ) {
      throw new Refuse(
        `its plan is by ${plan.resolver} for ${plan.network}, chain ${plan.chain}, and the target has changed`,
      );
    }
  }

  /** One order lifts both refusals, so the one that warns of a second payment comes first. */
  async #checkTime(entry: Entry, to: Destination): Promise<void> {
    const isUnknown = entry.orderedAtMs === undefined && entry.submissions.length === 0;
    const replacedAtMs = isUnknown ? await this.#work.journal.replacedAtMs() : undefined;
    if (replacedAtMs !== undefined && this.#scheduledAtMs <= replacedAtMs) {
      const problem = "it was due before the journal was replaced, so it may have been paid";
      throw new Refuse(`${problem}; check the chain, and order a transaction if it was not`, true);
    }
    this.#checkLateness(to, Math.max(entry.orderedAtMs ?? 0, entry.lastOutcomeAtMs));
  }

  /** An order, or the end of the step before, starts the count anew. */
  #checkLateness({ settings }: Destination, restartedAtMs: number): void {
    const { timer } = this.#fire;
    const dueAtMs = this.#scheduledAtMs + ((timer.case === "job" && spanMs(timer.value.jitter)) || 0);
    if (Date.now() - Math.max(dueAtMs, restartedAtMs) <= settings.maxLatenessMs) return;
    const problem = `it is later than maxLateness, ${formatDuration(settings.maxLatenessMs)}`;
    throw new Refuse(`${problem}; order a transaction to send it all the same`, true);
  }
}
