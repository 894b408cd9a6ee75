import { toJson } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { DAY_MS } from "../../../core/schedule/calendar.js";
import { parseSchedule } from "../../../core/schedule/parse.js";
import type { ScheduleInput, ScheduleJson } from "../../../core/schedule/schedule.js";
import { summarize } from "../../../core/schedule/summary.js";
import { instantsReading, offsetAt } from "../../../core/schedule/zone.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { ScheduleSchema } from "../../../gen/tocsin/v1/schedule_pb.js";
import { type ClockChange, clockChanges } from "./clock-changes.js";
import type { Timing } from "./read-form.js";

const LOOK_AHEAD_MS = 365 * DAY_MS;

export interface PreviewFire {
  atMs: number;
  note?: string;
}

export interface Preview {
  summary: string;
  zone: string;
  fires: PreviewFire[];
  /** Why no fire follows those listed. */
  ending?: string;
  /** Those that the job will live through in the year from its next fire, since the listed fires seldom reach one. */
  clockChanges: ClockChange[];
}

/** What the job would do if it were saved at `nowMs`. `stored` is the job that it would replace. */
export function previewOf(timing: Timing, nowMs: number, count: number, stored?: Job): Preview {
  const { schedule, endAtMs = Number.POSITIVE_INFINITY, maxRuns = Number.POSITIVE_INFINITY } = timing;
  const { json } = schedule;
  const runsLeft = maxRuns - Number(stored?.runCount ?? 0);
  const instants: number[] = [];
  let nextMs = firstFire(timing, nowMs, stored);
  const endingAt = (atMs: number | undefined) => {
    if (atMs === undefined) return json.at ? "It fires only once." : "The schedule has no more fires.";
    if (instants.length >= runsLeft) return "The run limit is reached.";
    if (atMs < (timing.startAtMs ?? 0)) return "Its time is before the start.";
    return atMs > endAtMs ? "The end is reached." : undefined;
  };
  while (nextMs !== undefined && instants.length < count && !endingAt(nextMs)) {
    instants.push(nextMs);
    // A backlog is listed as its first occurrence alone.
    nextMs = schedule.nextAfter(schedule.between(nextMs, nowMs).lastMs ?? nextMs);
  }

  const [firstMs] = instants;
  const isAlive = ({ atMs }: ClockChange) =>
    firstMs !== undefined && schedule.between(firstMs, atMs - 1).count + (firstMs < atMs ? 1 : 0) < runsLeft;
  const changes =
    firstMs === undefined || json.at ? [] : clockChanges(json, firstMs - 1, Math.min(firstMs + LOOK_AHEAD_MS, endAtMs));
  return {
    summary: summarize(schedule),
    zone: json.timezone,
    fires: instants.map((atMs, index) => ({
      atMs,
      note:
        atMs <= nowMs
          ? json.at
            ? "Past, so it fires at once"
            : "Already due"
          : noteOn(json, atMs, instants[index - 1]),
    })),
    ending: endingAt(nextMs),
    clockChanges: changes.filter(isAlive),
  };
}

/** Follows the server: a changed schedule starts from now, and an unchanged one keeps its next fire. */
function firstFire({ schedule, startAtMs }: Timing, nowMs: number, stored: Job | undefined): number | undefined {
  const { json } = schedule;
  const isKept = stored?.schedule !== undefined && timingKey(json) === timingKey(scheduleJsonOf(stored));
  if (isKept && stored.nextFireAt) {
    const keptMs = timestampMs(stored.nextFireAt);
    const oldStartMs = stored.startAt && timestampMs(stored.startAt);
    const awaitedAnotherStart = oldStartMs !== startAtMs && (oldStartMs ?? 0) > nowMs;
    if (keptMs >= (startAtMs ?? 0) && !awaitedAnotherStart) return keptMs;
  }
  if (json.at) return schedule.nextAfter(isKept ? nowMs : -1);
  if (startAtMs === undefined || startAtMs <= nowMs) return schedule.nextAfter(nowMs);
  return json.every && json.every.anchor === undefined ? startAtMs : schedule.nextAfter(startAtMs - 1);
}

function scheduleJsonOf({ schedule }: Job): ScheduleJson {
  return parseSchedule((schedule ? toJson(ScheduleSchema, schedule) : {}) as ScheduleInput).json;
}

/** The zone means nothing to `at` and `every`. */
function timingKey(json: ScheduleJson): string {
  return JSON.stringify(json.at ?? json.every ?? json);
}

function noteOn(json: ScheduleJson, atMs: number, previousMs: number | undefined): string | undefined {
  const zone = json.timezone;
  const movedTimes = clockChanges(json, atMs - 1, atMs)[0]?.movedTimes;
  if (movedTimes) return `Moved from ${movedTimes}, which the clock skips`;
  const offsetMs = offsetAt(atMs, zone);
  const passes = instantsReading(atMs + offsetMs, zone);
  if (passes.length > 1) return `${passes[0] === atMs ? "First" : "Second"} pass of a repeated hour`;
  const shiftMs = previousMs === undefined ? 0 : offsetMs - offsetAt(previousMs, zone);
  return shiftMs === 0 ? undefined : `First fire after the clocks go ${shiftMs > 0 ? "forward" : "back"}`;
}
