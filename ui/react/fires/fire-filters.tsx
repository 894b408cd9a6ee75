import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";
import { parseInstant } from "../../../core/schedule/instant.js";
import { FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import type { GroupFailuresRequest } from "../../../gen/tocsin/v1/incident_pb.js";
import { useChangeFilters, useFilter } from "../filters.js";
import { formatInstant } from "../format.js";
import { checked } from "../jobs/field-errors.js";
import { SearchBox } from "../parts/index.js";

export const STATES = new Map([
  ["waiting", FireState.WAITING],
  ["delivered", FireState.DELIVERED],
  ["done", FireState.DONE],
  ["failed", FireState.FAILED],
  ["skipped", FireState.SKIPPED],
]);

/** The fields by which ListFires, GroupFailures and RecoverFires all choose fires. */
export type FireFilter = Omit<GroupFailuresRequest, "$typeName" | "$unknown">;

/**
 * The screen's filters, other than the state. With an `error`, the filter lacks a time that could not be read, and so
 * reaches more fires than were meant.
 */
export function useFireFilter(): { filter: FireFilter; error: string | undefined } {
  const start = readTime(useFilter("from"), "up");
  const end = readTime(useFilter("until"), "down");
  const filter = {
    topic: useFilter("topic"),
    jobId: useFilter("job"),
    source: useFilter("source"),
    sourceContains: useFilter("sourcePart"),
    claimId: useFilter("claim"),
    errorContains: useFilter("error"),
    errorGroup: useFilter("group"),
    startAt: start.value === undefined ? undefined : timestampFromMs(start.value),
    endAt: end.value === undefined ? undefined : timestampFromMs(end.value),
  };
  return { filter, error: start.error ?? end.error };
}

const readTime = (text: string, rounding: "up" | "down") =>
  checked(() => (text ? parseInstant(text, "time", rounding) : undefined));

export const isFiltering = (filter: FireFilter): boolean => Object.values(filter).some(Boolean);

/** The filter in words, by label. */
export function filterFacts(filter: FireFilter): Record<string, ReactNode> {
  return {
    Topic: filter.topic,
    Job: filter.jobId,
    Source: filter.source,
    "Source contains": filter.sourceContains,
    Claim: filter.claimId,
    "Error contains": filter.errorContains,
    "Fired from": filter.startAt && formatInstant(timestampMs(filter.startAt)),
    "Fired until": filter.endAt && formatInstant(timestampMs(filter.endAt)),
  };
}

export function FireFilters(): ReactNode {
  const changeFilters = useChangeFilters();
  const state = useFilter("state");
  const group = useFilter("group");
  return (
    <>
      <div className="tocsin-row tocsin-filters">
        <select
          aria-label="State"
          value={state}
          onChange={(event) => changeFilters({ state: event.target.value, page: "" })}
        >
          <option value="">Any state</option>
          {[...STATES.keys()].map((name) => (
            <option key={name} value={name}>
              {name.charAt(0).toUpperCase() + name.slice(1)}
            </option>
          ))}
        </select>
        <SearchBox label="Topic" param="topic" />
        <SearchBox label="Job" param="job" />
        <SearchBox label="Source" param="source" />
        <SearchBox label="Claim" param="claim" />
      </div>
      <div className="tocsin-row tocsin-filters">
        <SearchBox label="Error contains" param="error" />
        <SearchBox label="Source contains" param="sourcePart" />
        <TimeBox label="Fired from" param="from" />
        <TimeBox label="Fired until" param="until" />
      </div>
      {group && (
        <div className="tocsin-row">
          <span className="tocsin-muted">Only one group of errors is shown.</span>
          <button
            type="button"
            className="tocsin-button tocsin-small"
            onClick={() => changeFilters({ group: "", page: "" })}
          >
            Show every error
          </button>
        </div>
      )}
    </>
  );
}

/** Shows a time on the viewer's clock, and keeps it in UTC, so that a shared link means the same in every zone. */
function TimeBox({ label, param }: { label: string; param: string }): ReactNode {
  const appliedMs = readTime(useFilter(param), "down").value;
  const changeFilters = useChangeFilters();
  // A year passes through 0002 and 0020 as it is typed, so the box keeps its own text until it is left.
  const [typed, setTyped] = useState<string>();
  const change = (text: string) => {
    setTyped(text);
    changeFilters({ [param]: text && new Date(text).toISOString(), page: "" }, { replace: true });
  };
  return (
    <label className="tocsin-time-box">
      <span className="tocsin-muted tocsin-small">{label}</span>
      <input
        type="datetime-local"
        max="9999-12-31T23:59"
        value={typed ?? (appliedMs === undefined ? "" : localReading(appliedMs))}
        onChange={(event) => change(event.target.value)}
        onBlur={() => setTyped(undefined)}
      />
    </label>
  );
}

function localReading(atMs: number): string {
  const readingMs = atMs - new Date(atMs).getTimezoneOffset() * 60_000;
  return new Date(readingMs).toISOString().replace(/(:00)?\.\d+Z$/, "");
}
