import { type ReactNode, useId } from "react";
import type { JobField } from "../../../core/job/fields.js";
import { zoneNames } from "../../../core/schedule/zone-data.js";
import { type Target, useTargets } from "../data/reads.js";
import { Card } from "../parts/index.js";
import { CRON_LAYOUTS, DAY_RULES, DAYS_OF_MONTH, DAYS_OF_WEEK, DIALECTS, fieldOn, KINDS, ROLLS } from "./choices.js";
import { ChipsField, DATE_TIME, type Draft, JobControl, SelectField, TextField } from "./form-controls.js";
import { PayloadSlot } from "./payload-field.js";
import { NoWorkerNotice, TargetPicker } from "./targets.js";

export function NameSection({ draft, isNew }: { draft: Draft; isNew: boolean }): ReactNode {
  const targets = useTargets().data;
  const topic = draft.form.topic.trim();
  return (
    <Card title="Job">
      <TextField
        draft={draft}
        name="id"
        readOnly={!isNew}
        hint="Handlers know the job by it. It cannot be changed later."
      />
      <TextField draft={draft} name="description" rows={2} spellCheck autoCapitalize="sentences" />
      <TargetPicker targets={targets} topic={topic} onPick={(picked) => draft.change({ topic: picked })} />
    </Card>
  );
}

export function ScheduleSection({ draft }: { draft: Draft }): ReactNode {
  const { kind } = draft.form;
  const zonesId = useId();
  return (
    <Card title="Schedule">
      <ChipsField draft={draft} name="kind" choices={KINDS} />
      {kind === "weekly" && <ChipsField draft={draft} name="daysOfWeek" choices={DAYS_OF_WEEK} />}
      {kind === "monthly" && <ChipsField draft={draft} name="daysOfMonth" choices={DAYS_OF_MONTH} />}
      {kind === "rrule" && (
        <TextField
          draft={draft}
          name="rule"
          rows={4}
          className="tocsin-mono"
          placeholder={"DTSTART:20300101T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"}
          hint="Lines of RFC 5545: DTSTART, RRULE, RDATE and EXDATE."
        />
      )}
      <div className="tocsin-field-pairs">
        {(kind === "daily" || kind === "weekly" || kind === "monthly") && (
          <TextField draft={draft} name="times" hint="One or more, such as 09:00, 17:30." />
        )}
        {kind === "at" && (
          <TextField draft={draft} name="time" placeholder={DATE_TIME} hint="In the job's time zone." />
        )}
        {kind === "every" && (
          <>
            <TextField draft={draft} name="interval" hint="Such as 30s, 15m or 1h30m." />
            <TextField
              draft={draft}
              name="anchor"
              placeholder={DATE_TIME}
              hint="Optional. Fires keep in step with it."
            />
          </>
        )}
        {kind === "cron" && (
          <>
            <TextField
              draft={draft}
              name="expression"
              className="tocsin-mono"
              hint={CRON_LAYOUTS[draft.form.dialect] ?? "Minute, hour, day, month, weekday; or @daily."}
            />
            <SelectField draft={draft} name="dialect" choices={DIALECTS} />
            {!draft.form.dialect && <SelectField draft={draft} name="dayRule" choices={DAY_RULES} />}
          </>
        )}
        <TextField draft={draft} name="timezone" list={zonesId} placeholder="UTC" hint="Such as Europe/Berlin." />
      </div>
      <datalist id={zonesId}>
        {zoneNames().map((zone) => (
          <option key={zone} value={zone} />
        ))}
      </datalist>
    </Card>
  );
}

export function CalendarSection({ draft }: { draft: Draft }): ReactNode {
  if (draft.form.kind === "at") return null;
  return (
    <Card title="Calendar">
      <ChipsField draft={draft} name="closedDaysOfWeek" choices={DAYS_OF_WEEK} />
      <div className="tocsin-field-pairs">
        <TextField
          draft={draft}
          name="closedDates"
          rows={3}
          className="tocsin-mono"
          placeholder="YYYY-MM-DD"
          hint="Optional. One a line, or with commas."
        />
        <SelectField draft={draft} name="roll" choices={ROLLS} />
      </div>
    </Card>
  );
}

interface SectionProps {
  draft: Draft;
  target: Target | undefined;
  title: string;
  fields: readonly JobField[];
}

/** Fields of the job's table. JSON and switches take the whole width. */
export function FieldsSection({ draft, target, title, fields }: SectionProps): ReactNode {
  const targets = useTargets().data;
  const topic = draft.form.topic.trim();
  const controls = (isWanted: (kind: JobField["kind"]) => boolean) =>
    fields
      .filter((field) => isWanted(field.kind))
      .map((field) => {
        const control = <JobControl key={field.name} draft={draft} field={fieldOn(field, topic, target?.kind)} />;
        if (field.name !== "payload") return control;
        return (
          <PayloadSlot key={field.name} draft={draft} target={target}>
            {control}
          </PayloadSlot>
        );
      });
  return (
    <Card title={title}>
      {fields.some(({ name }) => name === "topic") && <NoWorkerNotice targets={targets} topic={topic} />}
      {controls((kind) => kind === "json")}
      <div className="tocsin-field-pairs">{controls((kind) => kind !== "json" && kind !== "switch")}</div>
      {controls((kind) => kind === "switch")}
    </Card>
  );
}
