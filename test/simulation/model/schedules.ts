// A schedule is `{atMs}`, `{intervalMs, anchorMs?}` or `{minuteStep}`, which is a cron of that step in UTC.

/** The first occurrence strictly after `afterMs`, found by walking. */
export function nextAfter({ atMs, intervalMs, anchorMs, minuteStep }, afterMs) {
  if (atMs !== undefined) return atMs > afterMs ? atMs : undefined;
  if (intervalMs !== undefined) {
    let nextMs = anchorMs ?? afterMs;
    while (nextMs <= afterMs) nextMs += intervalMs;
    return nextMs;
  }
  const date = new Date(afterMs);
  date.setUTCSeconds(60, 0);
  while (date.getUTCMinutes() % minuteStep !== 0) date.setUTCSeconds(60);
  return date.getTime();
}

/** The first occurrence of a job whose schedule starts at `fromMs`. */
export function firstFrom({ schedule, startAtMs }, fromMs) {
  if (startAtMs === undefined || startAtMs <= fromMs) return nextAfter(schedule, fromMs);
  const isUnanchored = schedule.intervalMs !== undefined && schedule.anchorMs === undefined;
  return isUnanchored ? startAtMs : nextAfter(schedule, startAtMs - 1);
}

/** The model does not know which delay the engine draws, only its bound. */
export function longestJitterMs({ schedule, jitterMs = 0 }, occurrenceMs) {
  return Math.min(jitterMs, (nextAfter(schedule, occurrenceMs) ?? Infinity) - occurrenceMs - 1);
}
