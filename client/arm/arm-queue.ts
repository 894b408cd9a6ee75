import type { Client } from "@connectrpc/connect";
import { MAX_CLAIMS_PER_SMALL_ARM } from "../../core/limits.js";
import { Waiters } from "../../core/waiters.js";
import {
  type ArmResponse,
  type Bundle,
  ClaimOutcome,
  type SchedulerService,
  type SkippedClaim,
} from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { isRefusal } from "../arguments.js";
import { type TraceOptions, traced } from "../transport/tracing.js";
import type { SizedBundle } from "./bundle-input.js";

const MAX_MERGED_RPCS = 3;
/**
 * Calls are spread over several requests, so that the client, the server and its disk each work on one. But a request
 * costs as much as some fifty claims, so a few calls stay together.
 */
const MIN_SHARE_BYTES = 12 * 1024;
const MAX_RPCS = 32;
const MAX_MERGED_BYTES = 256 * 1024;
/** How many waiting calls are looked at for one request. */
const MAX_SCANNED_CALLS = 4096;

export interface ArmOptions extends TraceOptions {
  /** The topic of the fires. Default: that of the claim's pending deadline, else `deadlines`. */
  topic?: string;
}

export interface ArmResult {
  /** Claims that have a new deadline. */
  armedCount: number;
  /** Claims whose deadline was pending already, on the same topic, or had fired. */
  unchangedCount: number;
  /** Pending deadlines that went to another topic. One that got a new time as well also counts as armed. */
  movedCount: number;
  /** Pending deadlines that were removed with none in their place. */
  removedCount: number;
  /** Fires that `withdraw` skipped. */
  withdrawnCount: number;
  /** Claims that armed nothing. */
  skippedCount: number;
  /** Which those were, and why. A very long list is cut short; the count is exact. */
  skipped: SkippedClaim[];
}

export interface CancelOptions {
  /** Also skip the claims' fires that no subscriber has been given yet. Default: false. */
  withdraw?: boolean;
}

export interface CancelResult {
  /** Pending deadlines that were removed. */
  cancelledCount: number;
  /** Fires that `withdraw` skipped. */
  withdrawnCount: number;
}

interface BundleCall {
  topic: string;
  /** It holds for a whole request, and so must be equal in calls that share one. */
  traceparent: string | undefined;
  source: string;
  bundle: Bundle;
  bytes: number;
  resolve(result: ArmResult): void;
  reject(error: unknown): void;
}

/** A call with an RPC to itself. A document has no known source, so nothing runs beside it. */
interface LoneCall {
  source: string | undefined;
  send(): Promise<void>;
}

/** Sends one client's writes: merged where they can be, and for each source in the order of the calls. */
export class ArmQueue {
  readonly #scheduler: Client<typeof SchedulerService>;
  readonly #waiting = new Set<BundleCall | LoneCall>();
  readonly #busySources = new Set<string | undefined>();
  readonly #idle = new Waiters(() => this.#waiting.size === 0 && this.#rpcs === 0);
  #rpcs = 0;
  /** Of the bundles that wait or are on their way. */
  #openBytes = 0;
  #scheduled = false;
  /** A server that does not know `Bundle.topic` would ignore it, so topics are mixed only if its latest answer shows that it does. */
  #mayMixTopics = false;

  constructor(scheduler: Client<typeof SchedulerService>) {
    this.#scheduler = scheduler;
  }

  arm({ bundle, bytes }: SizedBundle, topic: string, traceparent?: string): Promise<ArmResult> {
    this.#openBytes += bytes;
    return new Promise((resolve, reject) => {
      this.#add({ source: bundle.source, bundle, topic, traceparent, bytes, resolve, reject });
    });
  }

  armDocument(document: string, topic: string, traceparent?: string): Promise<ArmResult> {
    return this.#alone(undefined, async () =>
      wholeResult(await this.#scheduler.arm({ documents: [document], topic, omitArmed: true }, traced(traceparent))),
    );
  }

  cancel(source: string, claimIds: string[], withdraw: boolean): Promise<CancelResult> {
    return this.#alone(source, async () => {
      const { cancelledCount, withdrawnCount } = await this.#scheduler.cancel({ source, claimIds, withdraw });
      return { cancelledCount, withdrawnCount };
    });
  }

  idle(): Promise<void> {
    return this.#idle.wait();
  }

  #alone<T>(source: string | undefined, rpc: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => this.#add({ source, send: () => rpc().then(resolve, reject) }));
  }

  #add(call: BundleCall | LoneCall): void {
    this.#waiting.add(call);
    this.#schedule();
  }

  /** Waits only for the end of this turn of the event loop, so that the calls made in it go together. */
  #schedule(): void {
    if (this.#scheduled || this.#waiting.size === 0) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      for (const call of this.#waiting) {
        if (!this.#mayStart(call)) return;
        if ("send" in call) this.#start([call], call.send());
        else {
          const calls = this.#gather(call);
          this.#start(calls, this.#sendMerged(calls));
        }
      }
    });
  }

  #mayStart(call: BundleCall | LoneCall): boolean {
    if (call.source === undefined) return this.#rpcs === 0;
    if (this.#busySources.has(call.source) || this.#busySources.has(undefined)) return false;
    // Holding back a traced call gains little, since few others can join it.
    return this.#rpcs < ("send" in call || call.traceparent ? MAX_RPCS : MAX_MERGED_RPCS);
  }

  /** The oldest waiting calls that can share a request with this one, and overtake no other call for their source. */
  #gather({ topic, traceparent }: BundleCall): BundleCall[] {
    const calls: BundleCall[] = [];
    const blocked = new Set(this.#busySources);
    const shareBytes = Math.max(this.#openBytes / MAX_MERGED_RPCS, MIN_SHARE_BYTES);
    let bytes = 0;
    let claims = 0;
    let scanned = 0;
    for (const call of this.#waiting) {
      if (call.source === undefined || ++scanned > MAX_SCANNED_CALLS) break;
      if (
        "send" in call ||
        !(this.#mayMixTopics || Object.is(call.topic, topic)) ||
        !Object.is(call.traceparent, traceparent) ||
        blocked.has(call.source)
      ) {
        blocked.add(call.source);
        continue;
      }
      bytes += call.bytes;
      claims += Math.max(1, call.bundle.claims?.length ?? 0);
      if ((bytes > MAX_MERGED_BYTES || claims > MAX_CLAIMS_PER_SMALL_ARM) && calls.length > 0) break;
      calls.push(call);
      if (bytes >= shareBytes) break;
    }
    return calls;
  }

  #start(calls: (BundleCall | LoneCall)[], sent: Promise<void>): void {
    this.#rpcs++;
    for (const call of calls) {
      this.#waiting.delete(call);
      this.#busySources.add(call.source);
    }
    sent.then(() => {
      this.#rpcs--;
      for (const call of calls) {
        this.#busySources.delete(call.source);
        if ("bytes" in call) this.#openBytes -= call.bytes;
      }
      this.#schedule();
      this.#idle.check();
    });
  }

  async #sendMerged(calls: BundleCall[]): Promise<void> {
    const merged = calls.length > 1;
    const { topic, traceparent } = calls[0] as BundleCall;
    try {
      const isMixed = calls.some((call) => !Object.is(call.topic, topic));
      const request = {
        bundles: calls.map((call) => (isMixed ? { ...call.bundle, topic: call.topic } : call.bundle)),
        topic: isMixed ? "" : topic,
        omitArmed: true,
        reportOutcomes: merged || !this.#mayMixTopics,
      };
      const response = await this.#scheduler.arm(request, traced(traceparent));
      // A server that counts for each bundle also knows a bundle's topic.
      if (request.reportOutcomes) this.#mayMixTopics = response.movedCounts.length > 0;
      if (merged) shareOut(response, calls);
      else calls[0]?.resolve(wholeResult(response));
    } catch (error) {
      if (merged && isRefusal(error)) {
        // A refused request changed nothing, so halving it finds the guilty calls and spares the rest.
        await this.#sendMerged(calls.slice(0, calls.length >> 1));
        await this.#sendMerged(calls.slice(calls.length >> 1));
      } else for (const call of calls) call.reject(error);
    }
  }
}

function wholeResult(response: ArmResponse): ArmResult {
  const { armedCount, unchangedCount, movedCount, removedCount, withdrawnCount, skippedCount, skipped } = response;
  return { armedCount, unchangedCount, movedCount, removedCount, withdrawnCount, skippedCount, skipped };
}

function shareOut(
  { outcomes, skipped, movedCounts, removedCounts, withdrawnCounts }: ArmResponse,
  calls: BundleCall[],
): void {
  let claimIndex = 0;
  let skippedIndex = 0;
  for (const [index, call] of calls.entries()) {
    const result: ArmResult = {
      armedCount: 0,
      unchangedCount: 0,
      movedCount: movedCounts[index] ?? 0,
      removedCount: removedCounts[index] ?? 0,
      withdrawnCount: withdrawnCounts[index] ?? 0,
      skippedCount: 0,
      skipped: [],
    };
    for (const end = claimIndex + call.bundle.claims.length; claimIndex < end; claimIndex++) {
      if (outcomes[claimIndex] === ClaimOutcome.ARMED) result.armedCount++;
      else if (outcomes[claimIndex] === ClaimOutcome.UNCHANGED) result.unchangedCount++;
      else if (outcomes[claimIndex] === ClaimOutcome.SKIPPED) result.skippedCount++;
    }
    result.skipped = skipped.slice(skippedIndex, skippedIndex + result.skippedCount);
    skippedIndex += result.skippedCount;
    call.resolve(result);
  }
}
