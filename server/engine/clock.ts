export interface Clock {
  /** Milliseconds since 1970. It may step in either direction. */
  nowMs(): number;
}

export const systemClock: Clock = { nowMs: () => Date.now() };
