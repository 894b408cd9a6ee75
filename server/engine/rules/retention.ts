import { fireAtMsIn, firedAtMsOf, firedMark } from "../marks.js";
import { type BatchRecord, type FireRecord, isDryRun, type Mark } from "../records.js";
import type { Settings } from "../settings.js";

// What stays of a finished fire, and for how long. A fire that needs nobody's attention goes after the retention, and a
// failed one stays. A deadline's fire leaves a mark when it goes, which keeps that deadline from firing again.

/** A request id whose fire has no end in sight is looked at again no sooner than this. */
const MIN_RENEWAL_MS = 86_400_000;

/** When a fire failed that someone can recover. Nobody can recover a dry run. */
export function failedAtMsOf(fire: FireRecord): number | undefined {
  return fire.state === "failed" && !isDryRun(fire) ? fire.finishedAtMs : undefined;
}

/** When the retention of any other finished fire began. */
export function retainedFromMsOf(fire: FireRecord): number | undefined {
  return failedAtMsOf(fire) === undefined ? fire.finishedAtMs : undefined;
}

/** The mark that takes the place of a fire which is removed, if one does. */
export function markLeftBy(fire: FireRecord, settings: Settings, nowMs: number): Mark | undefined {
  if (!fire.deadline) return undefined;
  const { source, claimId } = fire.deadline;
  return boundFiredMark(firedMark({ source, claimId, fireAtMs: fire.scheduledAtMs }, fire.firedAtMs), settings, nowMs);
}

/**
 * Applies `forgetFiredAfterMs` to a fired mark. Returns the same mark while its deadline is younger than that, so that
 * the setting can still be changed. Then the mark goes, or, if the deadline fired late, gets the rest of its time.
 */
export function boundFiredMark(mark: Mark, { forgetFiredAfterMs }: Settings, nowMs: number): Mark | undefined {
  if (forgetFiredAfterMs === undefined) return mark;
  if (nowMs < fireAtMsIn(mark.name) + forgetFiredAfterMs) return mark;
  const expiresAtMs = firedAtMsOf(mark) + forgetFiredAfterMs;
  return nowMs < expiresAtMs ? { ...mark, expiresAtMs } : undefined;
}

/** For a request id's mark that has expired while what the request made is still stored. */
export function renewRequest(
  mark: Mark,
  made: FireRecord | BatchRecord,
  { retentionMs }: Settings,
  nowMs: number,
): Mark {
  const endedAtMs = "kind" in made ? undefined : retainedFromMsOf(made);
  const goesAtMs = endedAtMs === undefined ? nowMs : endedAtMs + retentionMs;
  return { ...mark, expiresAtMs: goesAtMs > nowMs ? goesAtMs : nowMs + Math.max(retentionMs, MIN_RENEWAL_MS) };
}
