import { setImmediate as nextTurn } from "node:timers/promises";
import { TocsinError } from "../../core/errors.js";
import { Fifo } from "../../core/fifo.js";

// Shares the event loop between long computations and everything else. A computation is a generator that yields after
// each short step. Those in progress take a step each in turn, and after SLICE_MS the loop gets a turn, however many
// of them there are. There is one queue, as there is one event loop.

const SLICE_MS = 4;
/** So that a short list never waits, whatever the machine is busy with. */
const LEAST_SLICE = 16;
const CALLS_PER_TURN = 16;

export type Steps<T> = Generator<void, T, void>;

/** Takes one step, and says whether more are left. */
const queue = new Fifo<() => boolean>();
let isScheduled = false;

/** Resolves to what the steps return. Once `signal` has aborted, no more are taken. */
export function inSlices<T>(steps: Steps<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    queue.push(() => {
      try {
        if (signal?.aborted) throw new TocsinError("deadline_exceeded", "the call was cancelled, or its time ran out");
        const { done, value } = steps.next();
        if (done) resolve(value);
        return !done;
      } catch (error) {
        reject(error);
        return false;
      }
    });
    schedule();
  });
}

/** `items.map(convert)`, in slices unless it is over within one. */
export async function mapInSlices<T, U>(items: readonly T[], convert: (item: T, index: number) => U): Promise<U[]> {
  const converted: U[] = [];
  function* steps(): Steps<U[]> {
    let endMs = performance.now() + SLICE_MS;
    for (const item of items) {
      converted.push(convert(item, converted.length));
      if (converted.length <= LEAST_SLICE || performance.now() < endMs) continue;
      yield;
      endMs = performance.now() + SLICE_MS;
    }
    return converted;
  }
  const rest = steps();
  return rest.next().done ? converted : inSlices(rest);
}

let lastTurn: Promise<void> = Promise.resolve();

/** Resolves in a turn of the event loop that no other caller gets, for work that cannot be cut into steps. */
export function ownTurn(): Promise<void> {
  lastTurn = lastTurn.then(() => nextTurn());
  return lastTurn;
}

let callsInTurn = 0;
const heldCalls = new Fifo<() => void>();

/**
 * For a call that is about to start. Hundreds can arrive in one read, and each costs up to a millisecond before it first
 * waits. So only a few start in each turn of the event loop, in the order of their arrival. Nothing if it may start now.
 */
export function turnToStart(): Promise<void> | undefined {
  if (callsInTurn === CALLS_PER_TURN) return new Promise((start) => heldCalls.push(start));
  if (callsInTurn++ === 0) void nextTurn().then(startHeldCalls);
  return undefined;
}

function startHeldCalls(): void {
  for (callsInTurn = 0; callsInTurn < CALLS_PER_TURN && heldCalls.size > 0; callsInTurn++) heldCalls.shift()?.();
  if (callsInTurn > 0) void nextTurn().then(startHeldCalls);
}

function schedule(): void {
  if (isScheduled || queue.size === 0) return;
  isScheduled = true;
  void nextTurn().then(() => {
    for (const endMs = performance.now() + SLICE_MS; queue.size > 0 && performance.now() < endMs; ) {
      const step = queue.shift() as () => boolean;
      if (step()) queue.push(step);
    }
    isScheduled = false;
    schedule();
  });
}
