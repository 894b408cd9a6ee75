import type { ReactNode } from "react";
import { formatOffset, offsetAt } from "../../../core/schedule/zone.js";
import { findZone } from "../../../core/schedule/zone-data.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { useNowMs } from "../data/clock.js";
import { formatRelative } from "../format.js";
import { Card, Empty } from "../parts/index.js";
import { type Preview, previewOf } from "./preview.js";
import type { Timing } from "./read-form.js";

export const VIEWER_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

// Intl only words a clock reading, given to it as UTC, since the browser's zone rules may differ from the server's.
const wording = (options: Intl.DateTimeFormatOptions) =>
  new Intl.DateTimeFormat(undefined, { ...options, timeZone: "UTC" });
const DATE = wording({ dateStyle: "medium" });
const DAY = wording({ weekday: "short", year: "numeric", month: "short", day: "numeric" });
const MINUTE = wording({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const SECOND = wording({ hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

function formatIn(zone: string, format: Intl.DateTimeFormat, atMs: number): string {
  return format.format(atMs + offsetAt(atMs, zone));
}

interface Props {
  title: string;
  /** Absent while the schedule has a mistake. */
  timing: Timing | undefined;
  stored: Job | undefined;
  count: number;
}

export function PreviewPanel({ title, timing, stored, count }: Props): ReactNode {
  const nowMs = useNowMs();
  if (!timing) {
    return (
      <Card title={title}>
        <Empty title="No preview">It appears once the schedule and its limits are valid.</Empty>
      </Card>
    );
  }
  const preview = previewOf(timing, nowMs, count, stored);
  return (
    <Card title={title}>
      <p className="tocsin-preview-summary" aria-live="polite">
        {preview.summary}
      </p>
      {stored?.paused && (
        <p className="tocsin-notice tocsin-tone-warn">
          The schedule is paused. None of its times fires until the job is resumed. Manual runs and batches still fire.
        </p>
      )}
      {!stored && timing.startPaused && (
        <p className="tocsin-notice tocsin-tone-warn">
          The job starts paused, and its schedule does not fire until it is resumed.
        </p>
      )}
      {preview.warning && <p className="tocsin-notice tocsin-tone-warn">{preview.warning}</p>}
      {preview.fires.length > 0 && (
        <Fires preview={preview} nowMs={nowMs} isPaused={stored ? stored.paused : !!timing.startPaused} />
      )}
      {preview.ending && (
        <p className={preview.fires.length > 0 ? "tocsin-muted tocsin-small" : "tocsin-notice tocsin-tone-warn"}>
          {preview.fires.length === 0 && "No scheduled fire is to come. "}
          {preview.ending}
        </p>
      )}
      {preview.clockChanges.length > 0 && (
        <ul className="tocsin-clock-changes tocsin-small" aria-label="Daylight saving">
          {preview.clockChanges.map(({ atMs, movement, effect, hitsSchedule }) => (
            <li key={atMs} className={`tocsin-notice tocsin-tone-${hitsSchedule ? "warn" : "neutral"}`}>
              <strong>{formatIn(preview.zone, DATE, atMs)}:</strong> {movement}. {effect}
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}

function Fires({ preview, nowMs, isPaused }: { preview: Preview; nowMs: number; isPaused: boolean }): ReactNode {
  const { zone, fires } = preview;
  const zones = zone === VIEWER_ZONE || !findZone(VIEWER_ZONE) ? [zone] : [zone, VIEWER_ZONE];
  const time = fires.some(({ atMs }) => atMs % 60_000 !== 0) ? SECOND : MINUTE;
  const viewerNote = (atMs: number, previousMs = atMs) =>
    offsetAt(atMs, VIEWER_ZONE) !== offsetAt(previousMs, VIEWER_ZONE) && "First fire after your own clocks change";
  return (
    <table className="tocsin-preview-fires" aria-label="Next fires">
      <thead>
        <tr>
          {zones.map((name, index) => (
            <th key={name} scope="col">
              {index === 0 ? name : `Your time (${name})`}
            </th>
          ))}
          <th scope="col" className="tocsin-countdown">
            <span className="tocsin-visually-hidden">From now</span>
          </th>
        </tr>
      </thead>
      <tbody>
        {fires.map(({ atMs, note = "", calendarNote }, row) => (
          <tr key={atMs}>
            {zones.map((timeZone, column) => (
              <td key={timeZone}>
                <time dateTime={new Date(atMs).toISOString()}>
                  <span>{formatIn(timeZone, DAY, atMs)}</span>{" "}
                  <span>
                    {formatIn(timeZone, time, atMs)} UTC{formatOffset(offsetAt(atMs, timeZone))}
                  </span>
                </time>
                {column === 0 && calendarNote && <div className="tocsin-preview-note">{calendarNote}</div>}
                <div className="tocsin-preview-note">
                  {column === 0 ? note : viewerNote(atMs, fires[row - 1]?.atMs)}
                </div>
              </td>
            ))}
            <td className="tocsin-countdown tocsin-muted">{isPaused ? "if resumed" : formatRelative(atMs, nowMs)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
