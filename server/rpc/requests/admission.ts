import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { BUSY } from "../../../core/errors.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { MAX_PUBLIC_REQUEST_BYTES, MAX_REQUEST_BYTES } from "./limits.js";

// Bounds the bytes of requests that a server holds, from a request's first byte until its answer.
//
// Requests are sorted into size classes, which share nothing, so a small one never waits for a large one. A class has
// two limits. The first is on the bytes that it holds: a request counts with the size that it announces, or else with
// what has arrived, and is refused if it does not fit. A request that has arrived whole then waits for its turn to be
// decoded and run, because that takes ten times the memory. Nothing waits under flow control: HTTP/2's windows would
// fill outside this count, and Node's own client fails every call of a connection on which it holds 10 MB unsent.
//
// An upload that stalls keeps its bytes only until another request needs the room.

const KIB = 1024;
const MIB = 1024 * KIB;

export interface ClassLimits {
  /** The size of its largest request. */
  readonly requestBytes: number;
  /** Of all its requests. At least `requestBytes`, so that a lone one fits. */
  readonly heldBytes: number;
  /** Of those that are being decoded or run. One may always run. */
  readonly runningBytes: number;
}

/** Smallest first: probes and single calls, the clients' batches, acks with results, and the rest. */
const SIZE_CLASSES: readonly ClassLimits[] = [
  { requestBytes: KIB, heldBytes: 8 * MIB, runningBytes: 8 * MIB },
  { requestBytes: 320 * KIB, heldBytes: 32 * MIB, runningBytes: 4 * MIB },
  { requestBytes: 2 * MIB, heldBytes: 32 * MIB, runningBytes: 2 * MIB },
  { requestBytes: MAX_REQUEST_BYTES, heldBytes: 48 * MIB, runningBytes: 0 },
];

const PUBLIC_CLASS: ClassLimits = { requestBytes: MAX_PUBLIC_REQUEST_BYTES, heldBytes: 8 * MIB, runningBytes: 8 * MIB };

const { ack, ackStream, extend, drain } = FireService.method;
const SUBSCRIBERS_CALLS: ReadonlySet<DescMethod> = new Set([ack, ackStream, extend, drain]);

/** An upload has stalled when it is this far behind the least speed. A fast start does not make up for a pause. */
const STALL_MS = 2000;
const LEAST_BYTES_PER_MS = 256;

/** The requests of one size class. */
export class SizeClass {
  readonly limits: ClassLimits;
  heldBytes = 0;
  runningBytes = 0;
  readonly uploading = new Set<HeldRequest>();
  /** Oldest first. */
  readonly waiting = new Set<HeldRequest>();

  constructor(limits: ClassLimits) {
    this.limits = limits;
  }

  mayRun(bytes: number): boolean {
    return this.runningBytes === 0 || this.runningBytes + bytes <= this.limits.runningBytes;
  }
}

export class Admission {
  readonly #classes: readonly SizeClass[];
  readonly nowMs: () => number;
  #forPublic: Admission | undefined;
  #forSubscribers: Admission | undefined;

  constructor(classes = SIZE_CLASSES, nowMs = () => performance.now()) {
    this.#classes = classes.map((limits) => new SizeClass(limits));
    this.nowMs = nowMs;
  }

  /** Callers without a token have room of their own, so that they can take none from the others. */
  get forPublic(): Admission {
    this.#forPublic ??= new Admission([PUBLIC_CLASS], this.nowMs);
    return this.#forPublic;
  }

  /**
   * Subscribers have room of their own too. Arms and puts can fill theirs while they wait for a large one, and a
   * subscriber that cannot acknowledge gets no more fires.
   */
  roomFor(method: DescMethod): Admission {
    if (!SUBSCRIBERS_CALLS.has(method)) return this;
    this.#forSubscribers ??= new Admission(
      this.#classes.map(({ limits }) => limits),
      this.nowMs,
    );
    return this.#forSubscribers;
  }

  get heldBytes(): number {
    return this.#classes.reduce((bytes, sizeClass) => bytes + sizeClass.heldBytes, 0);
  }

  /** Starts to count a request, with the size that it announces. It must be released, however it ends. */
  open(announcedBytes = 0): HeldRequest {
    return new HeldRequest(this, announcedBytes);
  }

  classFor(bytes: number): SizeClass {
    return this.#classes.find(({ limits }) => bytes <= limits.requestBytes) ?? (this.#classes.at(-1) as SizeClass);
  }
}

/** One request's share of its size class. */
export class HeldRequest {
  /** Hears that the request has lost its bytes to another, having stalled. */
  onEvicted: ((error: ConnectError) => void) | undefined;
  readonly #admission: Admission;
  #sizeClass: SizeClass;
  readonly #announcedBytes: number;
  #arrivedBytes = 0;
  /** What it counts with. */
  #bytes = 0;
  #isRunning = false;
  /** The time up to which the upload has kept the least speed. */
  #onPaceUntilMs: number;
  #start: (() => void) | undefined;

  constructor(admission: Admission, announcedBytes: number) {
    this.#admission = admission;
    this.#announcedBytes = announcedBytes;
    this.#sizeClass = admission.classFor(announcedBytes);
    this.#onPaceUntilMs = admission.nowMs();
  }

  get sizeClass(): SizeClass {
    return this.#sizeClass;
  }

  /** Counts bytes that have arrived. Throws if there is no room for them. */
  add(bytes: number): void {
    const nowMs = this.#admission.nowMs();
    this.#onPaceUntilMs = Math.min(this.#onPaceUntilMs + bytes / LEAST_BYTES_PER_MS, nowMs);
    this.#arrivedBytes += bytes;
    this.#hold(Math.max(this.#arrivedBytes, this.#announcedBytes));
    this.#sizeClass.uploading.add(this);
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
      this.#sizeClass.waiting.add(this);
    });
  }

  /** Takes its turn if that needs no wait. */
  tryToRun(): boolean {
    const sizeClass = this.#sizeClass;
    sizeClass.uploading.delete(this);
    if (sizeClass.waiting.size > 0 || !sizeClass.mayRun(this.#bytes)) return false;
    this.#markRunning();
    return true;
  }

  /** Gives everything back. It can be called again. */
  release(): void {
    const sizeClass = this.#sizeClass;
    sizeClass.heldBytes -= this.#bytes;
    if (this.#isRunning) sizeClass.runningBytes -= this.#bytes;
    this.#bytes = 0;
    this.#isRunning = false;
    sizeClass.uploading.delete(this);
    sizeClass.waiting.delete(this);
    for (const next of sizeClass.waiting) {
      if (!sizeClass.mayRun(next.#bytes)) break;
      sizeClass.waiting.delete(next);
      next.#markRunning();
      next.#start?.();
    }
  }

  #markRunning(): void {
    this.#isRunning = true;
    this.#sizeClass.runningBytes += this.#bytes;
  }

  #hold(bytes: number): void {
    this.release();
    if (bytes > this.#sizeClass.limits.requestBytes) this.#sizeClass = this.#admission.classFor(bytes);
    const sizeClass = this.#sizeClass;
    const fits = (): boolean => sizeClass.heldBytes + bytes <= sizeClass.limits.heldBytes;
    if (!fits()) {
      const stalledBeforeMs = this.#admission.nowMs() - STALL_MS;
      for (const other of sizeClass.uploading) {
        if (fits() || other.#onPaceUntilMs >= stalledBeforeMs) continue;
        other.release();
        other.onEvicted?.(busy("and this request's upload has stalled"));
      }
      if (!fits()) throw busy("with other requests of this size");
    }
    this.#bytes = bytes;
    sizeClass.heldBytes += bytes;
  }
}

export function busy(detail: string): ConnectError {
  return new ConnectError(`${BUSY} ${detail}; nothing was changed, so try again shortly`, Code.ResourceExhausted);
}
