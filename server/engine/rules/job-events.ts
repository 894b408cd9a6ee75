import { quote } from "../../../core/errors.js";
import { type JobDefinition, storedSummary } from "../../../core/job/definition.js";
import { JOB_FIELDS } from "../../../core/job/fields.js";
import { jobEventsKey, type MarkSet } from "../marks.js";
import type { JobRecord, Mark } from "../records.js";
import type { Change } from "../store.js";

// What has been done to a job. The events of one id are a single mark, which is written in the same commit as the job.
// It has no expiry while the job lives, so it is bounded by size: the oldest events go, except for the pause that
// still holds. When the id loses its job, the mark gets the retention as its expiry.

const MAX_EVENTS = 100;
/** One apply can rewrite the events of 10,000 jobs. */
const MAX_CHARACTERS = 16 * 1024;
const MAX_SUMMARY_CHARACTERS = 200;

const DEFINITION_FIELDS = [
  { name: "description", key: "description" },
  { name: "schedule", key: "schedule" },
  ...JOB_FIELDS,
] as const;

export interface JobEvent {
  /** Rises with each event of the id. */
  readonly number: number;
  readonly kind: "created" | "changed" | "paused" | "resumed" | "renamed" | "deleted";
  readonly atMs: number;
  readonly revision: number;
  /** The job's topic at the time, which decides who may see the event. */
  readonly topic: string;
  readonly changedFields?: readonly string[] | undefined;
  readonly detail?: string | undefined;
}

type NewEvent = Omit<JobEvent, "number">;

export interface JobHistory {
  /** Oldest first. */
  readonly events: readonly JobEvent[];
  /** Absent if the job is not paused, or was paused by a release that kept no events. */
  readonly pausedAtMs?: number | undefined;
}

/** What one commit does to one job. `before` and `after` have different ids if it renames the job. */
export interface JobEdit extends Change<JobRecord> {
  /** For a deletion that nobody asked for. */
  readonly detail?: string | undefined;
  /** The job is a one-off that had run and was deleted before this. */
  readonly isGone?: boolean | undefined;
}

export function historyIn(mark: Mark | undefined): JobHistory {
  return mark ? (JSON.parse(mark.value) as JobHistory) : { events: [] };
}

/** The fields that differ, by their names in JSON. */
export function changedFieldsOf(before: JobDefinition, after: JobDefinition): string[] {
  const differs = (key: keyof JobDefinition) => JSON.stringify(before[key]) !== JSON.stringify(after[key]);
  return DEFINITION_FIELDS.filter(({ key }) => differs(key)).map(({ name }) => name);
}

/** The ids whose events `recordEdit` reads. None if the edit changes nothing that a user would call a change. */
export function idsEditedBy({ before, after }: JobEdit): string[] {
  if (!before || !after) return [((before ?? after) as JobRecord).id];
  if (before.id !== after.id) return [before.id, after.id];
  return before.revision === after.revision && before.paused === after.paused ? [] : [after.id];
}

/** The changes to the events of the edited job. */
export function recordEdit(edit: JobEdit, marks: MarkSet, retentionMs: number, nowMs: number): Change<Mark>[] {
  const { before, after } = edit;
  const added = eventsOf(edit, nowMs);
  if (added.length === 0) return [];
  const write = (id: string, history: JobHistory, isGone: boolean): Change<Mark> => {
    const [key, expiresAtMs] = [jobEventsKey(id), isGone ? nowMs + retentionMs : undefined];
    return { before: marks.get(key), after: { ...key, value: JSON.stringify(bounded(history)), expiresAtMs } };
  };
  const { id } = (after ?? before) as JobRecord;
  const own = historyIn(marks.get(jobEventsKey(id)));
  const carried = before && before.id !== id ? historyIn(marks.get(jobEventsKey(before.id))) : undefined;
  const earlier = carried ? merged(own, carried) : own;
  const pausedAtMs = after?.paused ? (before?.paused ? earlier.pausedAtMs : nowMs) : undefined;
  const events = [...earlier.events, ...numbered(added, earlier.events.at(-1)?.number ?? 0)];
  const changes = [write(id, { events, pausedAtMs }, !after || edit.isGone === true)];
  // The old id keeps the rename alone, which says where its job has gone.
  if (before && carried) changes.push(write(before.id, { events: numbered(added.slice(0, 1), 0) }, true));
  return changes;
}

function eventsOf({ before, after, detail }: JobEdit, atMs: number): NewEvent[] {
  const event = (kind: JobEvent["kind"], { revision, definition }: JobRecord, more?: Partial<NewEvent>): NewEvent => ({
    kind,
    atMs,
    revision,
    topic: definition.topic,
    ...more,
  });
  if (!after) return before ? [event("deleted", before, { detail })] : [];
  const events: NewEvent[] = [];
  if (!before) events.push(event("created", after, { detail: summaryOf(after) }));
  if (before && before.id !== after.id) {
    events.push(event("renamed", before, { detail: `from ${quote(before.id)} to ${quote(after.id)}` }));
  }
  if (before && before.revision !== after.revision) {
    const changedFields = changedFieldsOf(before.definition, after.definition);
    // Those who see only the new topic must not learn the schedule that the job had on another.
    const was = changedFields.includes("topic") ? "" : `from "${summaryOf(before)}" `;
    const detail = changedFields.includes("schedule") ? `${was}to "${summaryOf(after)}"` : undefined;
    events.push(event("changed", after, { changedFields, detail }));
  }
  if (after.paused !== (before?.paused ?? false)) events.push(event(after.paused ? "paused" : "resumed", after));
  return events;
}

function summaryOf({ definition }: JobRecord): string {
  const summary = storedSummary(definition.schedule);
  return summary.length > MAX_SUMMARY_CHARACTERS ? `${summary.slice(0, MAX_SUMMARY_CHARACTERS)}…` : summary;
}

function numbered(events: readonly NewEvent[], lastNumber: number): JobEvent[] {
  return events.map((event, index) => ({ ...event, number: lastNumber + index + 1 }));
}

/** The new id may have events of its own: those of a deleted job, or the rename that is now taken back. */
function merged(own: JobHistory, carried: JobHistory): JobHistory {
  const textOf = (event: JobEvent) => JSON.stringify({ ...event, number: 0 });
  const known = new Set(carried.events.map(textOf));
  const events = [...own.events.filter((event) => !known.has(textOf(event))), ...carried.events];
  events.sort((a, b) => a.atMs - b.atMs);
  return { events: numbered(events, 0), pausedAtMs: carried.pausedAtMs };
}

function bounded({ events, pausedAtMs }: JobHistory): JobHistory {
  // No single event comes near the limit.
  if (events.length === 1) return { events, pausedAtMs };
  const pause = events.findLast(({ kind, atMs }) => kind === "paused" && atMs === pausedAtMs);
  const kept: JobEvent[] = [];
  let characters = 0;
  for (const event of events.toReversed()) {
    characters += JSON.stringify(event).length;
    if (kept.length >= MAX_EVENTS || characters > MAX_CHARACTERS) break;
    kept.push(event);
  }
  if (pause && !kept.includes(pause)) kept.splice(-1, 1, pause);
  return { events: kept.reverse(), pausedAtMs };
}
