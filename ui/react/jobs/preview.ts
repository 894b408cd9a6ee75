import { calendarWarning } from "../../../core/job/calendar-warning.js";
import { calendarNotes, nextFires } from "../../../core/job/preview.js";
import { DAY_MS } from "../../../core/schedule/gregorian.js";
import type { ScheduleJson } from "../../../core/schedule/schedule.js";
import { summarize } from "../../../core/schedule/summary.js";
import { instantsReading, offsetAt } from "../../../core/schedule/zone.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { type ClockChange, clockChanges } from "./clock-changes.js";
import type { Timing } from "./read-form.js";

const LOOK_AHEAD_MS = 365 * DAY_MS;

const ENDINGS = {
  runs: "The run limit is reached.",
  start: "Its time is before the start.",
  end: "The end is reached.",
  schedule: "The schedule has no more fires.",
};

export interface PreviewFire {
  atMs: number;
  note?: string;
  /** The closed days that it follows or stands for. */
  calendarNote?: string;
}

export interface Preview {
  summary: string;
  zone: string;
  fires: PreviewFire[];
  /** Why no fire follows those listed. */
  ending?: string;
  /** That the job outlives its calendar's dates. */
  warning?: string;
  /** Those that the job will live through in the year from its next fire, since the listed fires seldom reach one. */
  clockChanges: ClockChange[];
}

/** What the job would do if it were saved at `nowMs`. `stored` is the job that it would replace. */
export function previewOf(timing: Timing, nowMs: number, count: number, stored?: Job): Preview {
  const { schedule, endAtMs = Number.POSITIVE_INFINITY, maxRuns = Number.POSITIVE_INFINITY } = timing;
  const { json } = schedule;
  const runsLeft = maxRuns - Number(stored?.runCount ?? 0);
  const { instants, ending } = nextFires({ ...timing, schedule: json }, stored, nowMs, count);

  const [firstMs] = instants;
  const isAlive = ({ atMs }: ClockChange) =>
    firstMs !== undefined && schedule.between(firstMs, atMs - 1).count + (firstMs < atMs ? 1 : 0) < runsLeft;
  const changes =
    firstMs === undefined || json.at ? [] : clockChanges(json, firstMs - 1, Math.min(firstMs + LOOK_AHEAD_MS, endAtMs));
  const notes = calendarNotes(json, Math.max(nowMs, (timing.startAtMs ?? 0) - 1), instants);
  return {
    summary: summarize(schedule),
    zone: json.timezone,
    fires: instants.map((atMs, index) => ({
      atMs,
      calendarNote: notes[index],
      note:
        atMs <= nowMs
          ? json.at
            ? "Past, so it fires at once"
            : "Already due"
          : noteOn(json, atMs, instants[index - 1]),
    })),
    ending: ending === "schedule" && json.at ? "It fires only once." : ending && ENDINGS[ending],
    warning:
      firstMs === undefined ? undefined : calendarWarning(schedule, endAtMs, Math.max(nowMs, firstMs - 1), runsLeft),
    clockChanges: changes.filter(isAlive),
  };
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
