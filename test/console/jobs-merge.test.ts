import { expect, test } from "vitest";
import { CronDialect, DayRule, Roll } from "../../gen/tocsin/v1/schedule_pb.js";
import { blankForm, editedFields, isInUse } from "../../ui/react/jobs/job-form.js";
import { merge } from "../../ui/react/jobs/merge.js";

const formWith = (...fields) => Object.assign(blankForm("UTC"), ...fields);
const merged = (start, theirs, mine) => merge(formWith(start), formWith(start, theirs), formWith(start, mine));

test("their times, which my kind of schedule has no use for, are shown as dropped", () => {
  const { rows } = merged({}, { times: "07:00" }, { kind: "cron" });
  expect(rows.filter((row) => row.dropsTheirs)).toEqual([
    { name: "times", opened: "09:00", theirs: "07:00", mine: "–", merged: "–", dropsTheirs: true },
  ]);
});

test("for any two edits, mine is kept, and theirs is kept or shown as dropped", () => {
  const kinds = ["cron", "at", "every", "daily", "weekly", "monthly", "rrule"].map((kind) => ({ kind }));
  const edits = [
    ...kinds,
    { times: "07:00" },
    { times: "08:00", kind: "weekly" },
    { daysOfWeek: [6] },
    { daysOfMonth: [9] },
    { interval: "1h" },
    { anchor: "2030-01-01 00:00" },
    { time: "2030-01-01 00:00" },
    { expression: "@daily" },
    { dialect: CronDialect.VIXIE },
    { dialect: CronDialect.UNSPECIFIED },
    { dayRule: DayRule.FULL_RANGE },
    { rule: "RRULE:FREQ=DAILY" },
    { closedDates: "2030-12-25" },
    { closedDaysOfWeek: [0] },
    { roll: Roll.NEXT },
    { timezone: "Asia/Tokyo" },
    { topic: "target:backup" },
    { overlap: "skip" },
  ];
  for (const start of [...kinds, { kind: "cron", dialect: CronDialect.VIXIE }]) {
    for (const [theirEdit, myEdit] of edits.flatMap((first) => edits.map((second) => [first, second]))) {
      const [original, theirs, mine] = [{}, theirEdit, myEdit].map((edit) => formWith(start, edit));
      const { form, rows } = merge(original, theirs, mine);
      const lost = (side) =>
        editedFields(original, side).filter(
          (name) => !isInUse(form, name) || String(form[name]) !== String(side[name]),
        );
      const owned = rows.filter((row) => row.dropsTheirs && row.mine !== undefined).map((row) => row.name);
      const unreported = lost(theirs).filter((name) => !owned.includes(name));
      expect([lost(mine), unreported], JSON.stringify({ start, theirEdit, myEdit })).toEqual([[], []]);
    }
  }
});

test.each([
  [{ timezone: "Asia/Tokyo" }, { startAt: "2030-01-01 09:00" }, "will be read in Asia/Tokyo"],
  [{ topic: "mail" }, { payload: "1" }, "will go to mail"],
])("%j beside %j keeps both, with a note", (one, other, note) => {
  for (const { form, notes } of [merged({}, one, other), merged({}, other, one)]) {
    expect(form).toMatchObject({ ...one, ...other });
    expect(notes).toEqual([expect.stringContaining(note)]);
  }
  expect(merged({}, { ...one, ...other }, { description: "mine" }).notes).toEqual([]);
});

test("a long list of closed dates is shown by what each side did to it", () => {
  const dates = (...days) => ({ closedDates: days.map((day) => `2030-12-${day}`).join("\n") });
  const { rows } = merged(dates(20, 21, 22, 23, 24), dates(20, 21, 22, 23, 24, 25), dates(19, 21, 22, 23, 24));
  const mine = "Adds 2030-12-19. Removes 2030-12-20";
  const opened = "5 dates from 2030-12-20 to 2030-12-24";
  expect(rows).toEqual([
    { name: "closedDates", opened, theirs: "Adds 2030-12-25", mine, merged: mine, dropsTheirs: true },
  ]);
});
