// Puts one user's edits on top of a job that another has changed.
//
// Fields are merged one by one, except in the schedule, where the kind and the dialect decide which other fields count.
// An edited schedule goes whole if the other side changed those from under it. Their change can then be lost, and so can
// a change to a field that the user's own kind or dialect has no use for. The rows are therefore made by comparing the
// merged form with both sides, rather than from the list of edits.

import { JOB_FIELDS } from "../../../core/job/fields.js";
import {
  type Choice,
  DAY_RULES,
  DAYS_OF_WEEK,
  DIALECTS,
  fieldOn,
  KINDS,
  LABELS,
  labelOf,
  ROLLS,
  shownText,
} from "./choices.js";
import { datesAgainst } from "./closed-dates.js";
import { CALENDAR_FIELDS, editedFields, type FieldName, isInUse, type JobForm, KIND_FIELDS } from "./job-form.js";

const CHOICES: Partial<Record<FieldName, Choice<unknown>[]>> = {
  kind: KINDS,
  dayRule: DAY_RULES,
  dialect: DIALECTS,
  daysOfWeek: DAYS_OF_WEEK,
  closedDaysOfWeek: DAYS_OF_WEEK,
  roll: ROLLS,
};

/** Fields that take their meaning from another. Both sides' edits are kept, but one was not written for the other. */
const READ_BY: { by: "timezone" | "topic"; names: FieldName[]; note: (value: string) => string }[] = [
  {
    by: "timezone",
    names: ["expression", "rule", "time", "anchor", "times", "daysOfWeek", "daysOfMonth", "startAt", "endAt"],
    note: (zone) => `Dates and times that were written for another time zone will be read in ${zone || "UTC"}.`,
  },
  {
    by: "topic",
    names: ["payload"],
    note: (topic) => `A payload that was written for another topic will go to ${topic || "the default one"}.`,
  },
];

/** A field that either side changed, with each value as it is shown. */
export interface MergeRow {
  name: FieldName;
  opened: string;
  theirs: string;
  /** Absent only if the user left the field alone and their value stands. */
  mine: string | undefined;
  merged: string;
  dropsTheirs: boolean;
}

export function merge(
  original: JobForm,
  theirs: JobForm,
  mine: JobForm,
): { form: JobForm; rows: MergeRow[]; notes: string[] } {
  const withMine = (names: FieldName[]): JobForm => ({
    ...theirs,
    ...Object.fromEntries(names.map((name) => [name, mine[name]])),
  });
  const edited = editedFields(original, mine);
  const schedule: FieldName[] = ["kind", ...KIND_FIELDS[mine.kind]];
  const byField = withMine(edited);
  const goesWhole = edited.some(
    (name) =>
      (schedule.includes(name) && (theirs.kind !== original.kind || !isInUse(byField, name))) ||
      (CALENDAR_FIELDS.includes(name) && !isInUse(byField, name)),
  );
  const form = goesWhole
    ? withMine([...edited, ...schedule, ...(theirs.kind === "at" ? CALENDAR_FIELDS : [])])
    : byField;

  const rows = (Object.keys(LABELS) as FieldName[]).flatMap((name) => {
    const [was, their, my, merged] = [show(original, name), show(theirs, name), show(mine, name), show(form, name)];
    const isLeftAlone = my === was && merged === their;
    if (isLeftAlone && their === was) return [];
    const dropsTheirs = their !== was && merged !== their;
    const brief = (text: string) => (name === "closedDates" ? datesAgainst(was, text) : text);
    const mineShown = isLeftAlone ? undefined : brief(my);
    return { name, opened: brief(was), theirs: brief(their), mine: mineShown, merged: brief(merged), dropsTheirs };
  });
  const notes = READ_BY.filter(({ by, names }) =>
    [theirs, mine].some(
      (side) =>
        side[by] !== form[by] &&
        editedFields(original, side).some((name) => names.includes(name) && show(form, name) === show(side, name)),
    ),
  ).map(({ by, note }) => note(form[by]));
  return { form, rows, notes };
}

function show(form: JobForm, name: FieldName): string {
  if (!isInUse(form, name)) return "–";
  const field = JOB_FIELDS.find((candidate) => candidate.name === name);
  if (field) return shownText(fieldOn(field, form.topic), form[field.name]) || "–";
  return (
    [form[name]]
      .flat()
      .map((value) => labelOf(CHOICES[name] ?? [], value))
      .join(", ") || "–"
  );
}
