// What an operator has set on a topic, and how many deliveries that allows.
//
// A rate holds for every span of its length, so it goes by a log of recent deliveries and not by a bucket of tokens,
// which would let twice the count through around a refill. To keep the log short, deliveries that are close in time
// share an entry under the latest of their times. That can only delay an allowance, and by one slot at most.

/** A rate's span is cut into this many slots, with an entry of the log for each. */
const SLOTS = 50;
/** Replicas read the time before they wait for a topic's lock, so a log that is only this far ahead is in order. */
const CLOCK_TOLERANCE_MS = 60_000;

export interface Rate {
  readonly count: number;
  readonly perMs: number;
}

export interface TopicControls {
  readonly pausedAtMs?: number | undefined;
  readonly maxInFlight?: number | undefined;
  readonly rate?: Rate | undefined;
  /** The deliveries that may still count against the rate, oldest first. */
  readonly recent?: readonly (readonly [atMs: number, count: number])[] | undefined;
}

/** What is absent stays, and zero lifts a limit. */
export interface TopicLimits {
  readonly maxInFlight?: number | undefined;
  readonly rate?: Rate | undefined;
}

export function pause(controls: TopicControls, nowMs: number): TopicControls {
  return { ...controls, pausedAtMs: controls.pausedAtMs ?? nowMs };
}

export function resume(controls: TopicControls): TopicControls {
  return { ...controls, pausedAtMs: undefined };
}

export function limit(controls: TopicControls, limits: TopicLimits): TopicControls {
  const { maxInFlight = controls.maxInFlight, rate = controls.rate } = limits;
  const ofRate = rate?.count ? { rate, recent: controls.recent } : {};
  return { pausedAtMs: controls.pausedAtMs, maxInFlight: maxInFlight || undefined, ...ofRate };
}

/** A topic's own controls, with each that it lacks taken from another's. */
export function inherit(own: TopicControls, other: TopicControls): TopicControls {
  const { rate, recent } = own.rate ? own : other;
  const { pausedAtMs = other.pausedAtMs, maxInFlight = other.maxInFlight } = own;
  return { pausedAtMs, maxInFlight, rate, recent };
}

export function isControlled({ pausedAtMs, maxInFlight, rate }: TopicControls): boolean {
  return pausedAtMs !== undefined || maxInFlight !== undefined || rate !== undefined;
}

export interface Allowance {
  /** How many fires may be delivered now. */
  readonly count: number;
  /** If the rate allows none: when it allows one again. */
  readonly returnsAtMs?: number | undefined;
}

export function allowanceOf(controls: TopicControls, inFlight: number, nowMs: number): Allowance {
  const { pausedAtMs, maxInFlight = Number.POSITIVE_INFINITY, rate } = controls;
  if (pausedAtMs !== undefined) return { count: 0 };
  const room = Math.max(0, maxInFlight - inFlight);
  if (!rate) return { count: room };
  const recent = countingAt(controls, nowMs);
  let used = recent.reduce((total, [, count]) => total + count, 0);
  if (used < rate.count) return { count: Math.min(room, rate.count - used) };
  let freeingAtMs = nowMs;
  for (const [atMs, count] of recent) {
    if (used < rate.count) break;
    [used, freeingAtMs] = [used - count, atMs];
  }
  return { count: 0, returnsAtMs: freeingAtMs + rate.perMs };
}

/** Logs deliveries against the rate. Returns the same controls if there is nothing to log. */
export function spend(controls: TopicControls, count: number, nowMs: number): TopicControls {
  if (!controls.rate || count === 0) return controls;
  const recent = countingAt(controls, nowMs);
  const last = recent.at(-1);
  const atMs = Math.max(nowMs, last?.[0] ?? 0);
  const slotMs = Math.ceil(controls.rate.perMs / SLOTS);
  const sharesSlot = last && Math.floor(last[0] / slotMs) === Math.floor(atMs / slotMs);
  return { ...controls, recent: sharesSlot ? recent.with(-1, [atMs, last[1] + count]) : [...recent, [atMs, count]] };
}

/** After the clock was set back, the logged deliveries count as made just now. Otherwise returns the same controls. */
export function rewind(controls: TopicControls, nowMs: number): TopicControls {
  const { recent = [] } = controls;
  if ((recent.at(-1)?.[0] ?? 0) <= nowMs + CLOCK_TOLERANCE_MS) return controls;
  return { ...controls, recent: [[nowMs, recent.reduce((total, [, count]) => total + count, 0)]] };
}

function countingAt({ rate, recent = [] }: TopicControls, nowMs: number): NonNullable<TopicControls["recent"]> {
  return recent.filter(([atMs]) => atMs > nowMs - (rate?.perMs ?? 0));
}
