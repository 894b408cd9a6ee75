import { Code, ConnectError } from "@connectrpc/connect";
import { BUSY } from "../../../core/errors.js";
import { MAX_REQUEST_BYTES } from "./limits.js";

// Bounds the bytes of requests that a server holds, from a request's first byte until its answer.
//
// Requests are sorted by size into lanes, which share nothing, so a small one never waits for a large one. A lane has
// two limits. The first is on the bytes that it holds: a request counts with the size that it announces, or else with
// what has arrived, and is refused if it does not fit. A request that has arrived whole then waits for its turn to be
// decoded and run, because that takes ten times the memory. Nothing waits under flow control: HTTP/2's windows would
// fill outside this count, and Node's own client fails every call of a connection on which it holds 10 MB unsent.
//
// An upload that stalls keeps its bytes only until another request needs the room.

const KIB = 1024;
const MIB = 1024 * KIB;

export interface LaneLimits {
  /** The size of its largest request. */
  readonly requestBytes: number;
  /** Of all its requests. At least `requestBytes`, so that a lone one fits. */
  readonly heldBytes: number;
  /** Of those that are being decoded or run. One may always run. */
  readonly runningBytes: number;
}

/** Smallest first: probes and single calls, the clients' batches, acks with results, and the rest. */
const LANES: readonly LaneLimits[] = [
  { requestBytes: KIB, heldBytes: 8 * MIB, runningBytes: 8 * MIB },
  { requestBytes: 320 * KIB, heldBytes: 32 * MIB, runningBytes: 4 * MIB },
  { requestBytes: 2 * MIB, heldBytes: 32 * MIB, runningBytes: 2 * MIB },
  { requestBytes: MAX_REQUEST_BYTES, heldBytes: 48 * MIB, runningBytes: 0 },
];

/** An upload has stalled when it is this far behind the least speed. It cannot get ahead, to save up for a pause. */
const STALL_MS = 2000;
const LEAST_BYTES_PER_MS = 256;

/** The requests of one size class. */
export class Lane {
  readonly limits: LaneLimits;
  heldBytes = 0;
  runningBytes = 0;
  readonly uploading = new Set<HeldRequest>();
  /** Oldest first. */
  readonly waiting = new Set<HeldRequest>();

  constructor(limits: LaneLimits) {
    this.limits = limits;
  }

  mayRun(bytes: number): boolean {
    return this.runningBytes === 0 || this.runningBytes + bytes <= this.limits.runningBytes;
  }
}

export class Admission {
  readonly #lanes: readonly Lane[];
  readonly nowMs: () => number;

  constructor(lanes = LANES, nowMs = () => performance.now()) {
    this.#lanes = lanes.map((limits) => new Lane(limits));
    this.nowMs = nowMs;
  }

  get heldBytes(): number {
    return this.#lanes.reduce((bytes, lane) => bytes + lane.heldBytes, 0);
  }

  /** Starts to count a request, with the size that it announces. It must be released, however it ends. */
  open(announcedBytes = 0): HeldRequest {
    return new HeldRequest(this, announcedBytes);
  }

  laneFor(bytes: number): Lane {
    return this.#lanes.find(({ limits }) => bytes <= limits.requestBytes) ?? (this.#lanes.at(-1) as Lane);
  }
}

/** One request's share of its lane. */
export class HeldRequest {
  /** Hears that the request has lost its bytes to another, having stalled. */
  onEvicted: ((error: ConnectError) => void) | undefined;
  readonly #admission: Admission;
  #lane: Lane;
  readonly #announcedBytes: number;
  #arrivedBytes = 0;
  /** What it counts with. */
  #bytes = 0;
  #isRunning = false;
  /** The time up to which the upload has kept the least speed. */
  #paidUntilMs: number;
  #start: (() => void) | undefined;

  constructor(admission: Admission, announcedBytes: number) {
    this.#admission = admission;
    this.#announcedBytes = announcedBytes;
    this.#lane = admission.laneFor(announcedBytes);
    this.#paidUntilMs = admission.nowMs();
  }

  get lane(): Lane {
    return this.#lane;
  }

  /** Counts bytes that have arrived. Throws if there is no room for them. */
  add(bytes: number): void {
    const nowMs = this.#admission.nowMs();
    this.#paidUntilMs = Math.min(this.#paidUntilMs + bytes / LEAST_BYTES_PER_MS, nowMs);
    this.#arrivedBytes += bytes;
    this.#hold(Math.max(this.#arrivedBytes, this.#announcedBytes));
    this.#lane.uploading.add(this);
  }

  /** Resolves when the request may be decoded and run. `inflatedBytes` is its size by then, if that is more. */
  async run(signal: AbortSignal, inflatedBytes = 0): Promise<void> {
    this.#hold(Math.max(this.#bytes, inflatedBytes));
    if (this.tryToRun()) return;
    signal.throwIfAborted();
    await new Promise<void>((resolve, reject) => {
      const onAbort = (): void => reject(signal.reason);
      signal.addEventListener("abort", onAbort, { once: true });
      this.#start = () => {
        signal.removeEventListener("abort", onAbort);
        resolve();
      };
      this.#lane.waiting.add(this);
    });
  }

  /** Takes its turn if that needs no wait. */
  tryToRun(): boolean {
    const lane = this.#lane;
    lane.uploading.delete(this);
    if (lane.waiting.size > 0 || !lane.mayRun(this.#bytes)) return false;
    this.#markRunning();
    return true;
  }

  /** Gives everything back. It can be called again. */
  release(): void {
    const lane = this.#lane;
    lane.heldBytes -= this.#bytes;
    if (this.#isRunning) lane.runningBytes -= this.#bytes;
    this.#bytes = 0;
    this.#isRunning = false;
    lane.uploading.delete(this);
    lane.waiting.delete(this);
    for (const next of lane.waiting) {
      if (!lane.mayRun(next.#bytes)) break;
      lane.waiting.delete(next);
      next.#markRunning();
      next.#start?.();
    }
  }

  #markRunning(): void {
    this.#isRunning = true;
    this.#lane.runningBytes += this.#bytes;
  }

  #hold(bytes: number): void {
    this.release();
    if (bytes > this.#lane.limits.requestBytes) this.#lane = this.#admission.laneFor(bytes);
    const lane = this.#lane;
    const fits = (): boolean => lane.heldBytes + bytes <= lane.limits.heldBytes;
    if (!fits()) {
      const stalledBeforeMs = this.#admission.nowMs() - STALL_MS;
      for (const other of lane.uploading) {
        if (fits() || other.#paidUntilMs >= stalledBeforeMs) continue;
        other.release();
        other.onEvicted?.(busy("and this request's upload has stalled"));
      }
      if (!fits()) throw busy("with other requests of this size");
    }
    this.#bytes = bytes;
    lane.heldBytes += bytes;
  }
}

export function busy(detail: string): ConnectError {
  return new ConnectError(`${BUSY} ${detail}; nothing was changed, so try again shortly`, Code.ResourceExhausted);
}
