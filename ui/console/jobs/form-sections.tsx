import { type ReactNode, useId } from "react";
import { zoneNames } from "../../../core/schedule/zone-data.js";
import { Card } from "../ui/index.js";
import { CATCH_UPS, DAY_RULES, DAYS_OF_MONTH, DAYS_OF_WEEK, KINDS, LABELS, MODES, OVERLAPS } from "./choices.js";
import { ChipsField, type Draft, SelectField, TextField } from "./form-controls.js";

const DATE_TIME = "YYYY-MM-DD HH:MM";

export function NameSection({ draft, isNew }: { draft: Draft; isNew: boolean }): ReactNode {
  return (
    <Card title="Job">
      <TextField
        draft={draft}
        name="id"
        readOnly={!isNew}
        hint="Handlers know the job by it. It cannot be changed later."
      />
      <TextField draft={draft} name="description" rows={2} spellCheck autoCapitalize="sentences" />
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
      <div className="field-pairs">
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
              className="mono"
              hint="Minute, hour, day, month, weekday; or @daily."
            />
            <SelectField draft={draft} name="dayRule" choices={DAY_RULES} />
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

export function LimitsSection({ draft }: { draft: Draft }): ReactNode {
  return (
    <Card title="Limits">
      <div className="field-pairs">
        <TextField
          draft={draft}
          name="startAt"
          placeholder={DATE_TIME}
          hint="No fire before this, in the job's time zone."
        />
        <TextField draft={draft} name="endAt" placeholder={DATE_TIME} hint="No fire after this." />
        <TextField
          draft={draft}
          name="maxRuns"
          inputMode="numeric"
          placeholder="None"
          hint="Manual runs do not count."
        />
      </div>
      <label className="row">
        <input
          type="checkbox"
          checked={draft.form.deleteAfterRun}
          onChange={(event) => draft.change({ deleteAfterRun: event.target.checked })}
        />
        {LABELS.deleteAfterRun}
      </label>
    </Card>
  );
}

export function DeliverySection({ draft }: { draft: Draft }): ReactNode {
  return (
    <Card title="Delivery">
      <TextField draft={draft} name="payload" rows={5} className="mono" hint="Any JSON, handed to each fire." />
      <div className="field-pairs">
        <TextField draft={draft} name="topic" placeholder="jobs" hint="Its subscribers share the fires." />
        <SelectField draft={draft} name="mode" choices={MODES} />
        <SelectField draft={draft} name="catchUp" choices={CATCH_UPS} />
        <SelectField draft={draft} name="overlap" choices={OVERLAPS} />
        <TextField draft={draft} name="jitter" placeholder="None" hint="Delays each fire by up to this, such as 5m." />
        <TextField
          draft={draft}
          name="maxAttempts"
          inputMode="numeric"
          placeholder="20"
          hint="Before a fire fails; 1 means at most once."
        />
      </div>
    </Card>
  );
}
