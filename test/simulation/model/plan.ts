// Where a job stands in its schedule. A schedule is `{atMs}`, `{intervalMs, anchorMs?}` or `{minuteStep}`, which is a
// cron of that step in UTC. Everything here is found by walking from one occurrence to the next.

const MAX_SPANS = 6;

export function isUnanchored({ schedule }) {
  return schedule.intervalMs !== undefined && schedule.anchorMs === undefined;
}

/** The schedule's first occurrence strictly after `afterMs`. An interval with no anchor passes through `phaseMs`. */
function scheduledAfter({ atMs, intervalMs, anchorMs, minuteStep }, afterMs, phaseMs = afterMs) {
  if (atMs !== undefined) return atMs > afterMs ? atMs : undefined;
  if (intervalMs !== undefined) {
    let nextMs = anchorMs ?? phaseMs;
    while (anchorMs === undefined && nextMs > afterMs) nextMs -= intervalMs;
    while (nextMs <= afterMs) nextMs += intervalMs;
    return nextMs;
  }
  const date = new Date(afterMs);
  date.setUTCSeconds(60, 0);
  while (date.getUTCMinutes() % minuteStep !== 0) date.setUTCSeconds(60);
  return date.getTime();
}

export function phaseOf(job) {
  return job.nextMs ?? job.definition.startAtMs ?? job.lastOccurrenceMs ?? job.createdAtMs;
}

/** The job's first occurrence strictly after `afterMs` that is not spent. */
export function nextAfter(job, afterMs, phaseMs = phaseOf(job)) {
  const { schedule } = job.definition;
  const isSpent = (atMs) => !schedule.atMs && job.spans.some(([firstMs, lastMs]) => atMs >= firstMs && atMs <= lastMs);
  let nextMs = scheduledAfter(schedule, afterMs, phaseMs);
  while (isSpent(nextMs)) nextMs = scheduledAfter(schedule, nextMs, phaseMs);
  return nextMs;
}

/** The same, but not before the job's start. */
export function firstFrom(job, fromMs, phaseMs) {
  return nextAfter(job, Math.max(fromMs, (job.definition.startAtMs ?? 0) - 1), phaseMs);
}

/** The occurrences from `firstMs` through `throughMs`. */
export function walk(job, firstMs, throughMs, phaseMs) {
  const all = [];
  for (let atMs = firstMs; atMs <= throughMs; atMs = nextAfter(job, atMs, phaseMs)) all.push(atMs);
  return all;
}

/** The occurrences whose time has come, and that have made no fire. */
export function dueOccurrences(job, nowMs) {
  return walk(job, job.nextMs, Math.min(nowMs, job.definition.endAtMs ?? nowMs));
}

export function allows(job, atMs) {
  const { startAtMs = 0, endAtMs = Infinity, maxRuns = Infinity } = job.definition;
  return atMs >= startAtMs && atMs <= endAtMs && job.runCount < maxRuns;
}

/** Makes the occurrence the job's next, if its limits allow that. */
export function aim(job, atMs) {
  job.nextMs = allows(job, atMs) ? atMs : undefined;
  if (!(job.nextMs <= job.rewind?.fromMs)) job.rewind = undefined;
}

/** The occurrence has had a fire of its own. Those that had theirs one after another make one span. */
export function spend(job, atMs) {
  const { schedule } = job.definition;
  const previous = job.spans.findLast(([firstMs]) => firstMs <= atMs);
  const follows = previous && !schedule.atMs && scheduledAfter(schedule, previous[1], atMs) === atMs;
  addSpan(job, follows ? previous[0] : atMs, atMs);
  job.lastOccurrenceMs = atMs;
}

/** A job keeps few spans, and gives up the gap that is smallest for how far off it is. */
export function addSpan(job, fromMs, throughMs) {
  const spans = [];
  for (const [firstMs, lastMs] of [...job.spans, [fromMs, throughMs]].sort((a, b) => a[0] - b[0])) {
    if (spans.at(-1)?.[1] >= firstMs) spans.at(-1)[1] = Math.max(spans.at(-1)[1], lastMs);
    else spans.push([firstMs, lastMs]);
  }
  if (spans.length > MAX_SPANS) {
    const worths = spans.slice(1).map(([firstMs], index) => {
      const gapMs = firstMs - spans[index][1];
      return gapMs / (gapMs + Math.abs(throughMs - firstMs));
    });
    const index = worths.indexOf(Math.min(...worths));
    spans.splice(index, 2, [spans[index][0], spans[index + 1][1]]);
  }
  job.spans = spans;
}

/** Before a new schedule: what lies ahead of the spans shrinks to the occurrences in it, if they are few. */
export function narrowSpans(job, nowMs) {
  const keptMs = Math.max(nowMs, job.retimedThroughMs ?? 0);
  const spans = job.spans.flatMap(([firstMs, lastMs]) => {
    const times = new Set();
    const after = (atMs) => scheduledAfter(job.definition.schedule, atMs, lastMs) ?? lastMs;
    for (let atMs = Math.max(firstMs, after(keptMs)); atMs < lastMs; atMs = after(atMs)) times.add(atMs);
    if (lastMs > keptMs) times.add(lastMs);
    const past = firstMs <= keptMs ? [[firstMs, Math.min(lastMs, keptMs)]] : [];
    return [...past, ...Array.from(times, (atMs) => [atMs, atMs])];
  });
  if (spans.length <= MAX_SPANS) job.spans = spans;
}

/** The model does not know which delay the engine draws, only its bound. */
export function longestJitterMs({ schedule, jitterMs = 0, endAtMs = Infinity }, occurrenceMs) {
  const nextMs = scheduledAfter(schedule, occurrenceMs) ?? Infinity;
  return Math.min(jitterMs, nextMs - occurrenceMs - 1, endAtMs - occurrenceMs);
}
