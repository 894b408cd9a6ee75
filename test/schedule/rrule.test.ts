import { readFileSync } from "node:fs";
import bundled from "moment-timezone/data/packed/latest.json" with { type: "json" };
import { describe, expect, onTestFinished, test } from "vitest";
import { storedSchedule } from "../../core/job/definition.js";
import { nextFires, parseSchedule, ScheduleError, setZoneData, summarize } from "../../core/schedule/index.js";
import { brief, HOUR, hoursOf, put } from "../support/jobs.js";
import { iso, startServer, T } from "../support/server.js";
import { NEWER_ZONE_DATA } from "../support/zone-data.js";

const START = "DTSTART;TZID=Europe/Berlin:20300101T090000";
const RULE = "RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU";
const parse = (text, timezone?) => parseSchedule({ timezone, rrule: { text } });
const ruled = (rule) => `${START}\nRRULE:${rule}`;
const fires = (schedule, count = 9) => nextFires(schedule, 0, count).map((date) => date.toISOString().slice(0, 16));

const vectors = readFileSync(new URL("../vectors/schedule-forms.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .filter(({ schedule }) => schedule.rrule);

test.each(vectors)("next fires: $id", ({ schedule, after, next }) => {
  expect(nextFires(parseSchedule(schedule).json, after, 5)).toEqual(next.map((time) => new Date(time)));
});

describe("text as it is pasted", () => {
  const event = ["BEGIN:VEVENT", "DESCRIPTION:Pay\\nRRULE:FREQ=DAILY, by the week", "  end: or else", START, RULE];
  const alarm = ["BEGIN:VALARM", "TRIGGER:-PT5M", "END:VALARM", "END:VEVENT"];
  const zone = ["BEGIN:VTIMEZONE", "BEGIN:STANDARD", "DTSTART:19701025T030000", "RRULE:FREQ=YEARLY", "END:STANDARD"];
  const calendar = ["BEGIN:VCALENDAR", ...zone, "END:VTIMEZONE", ...event, ...alarm, "END:VCALENDAR"];
  test.each([
    ["CRLF and a byte order mark", `\ufeff${START}\r\n${RULE}\r\n`],
    ["lower case", `${START}\n${RULE}`.toLowerCase()],
    ["folded lines", `${START}\r\nRRULE:\r\n FREQ=WEEK\r\n LY;INTERVAL=2;\r\n\tBYDAY=TU`],
    ["a written \\n", `${START}\\n${RULE}\\r\\n`],
    ["indentation", `\n    ${START}\n    ${RULE};\n  `],
    ["one line", `${START}\u00a0${RULE}`],
    [
      "spaces, quotes and no RRULE",
      'DTSTART;TZID="Europe/Berlin": 20300101T090000\n\nFREQ=WEEKLY; INTERVAL=2; BYDAY=TU',
    ],
    ["part of an event", `${START}\nDTEND;TZID=Europe/Berlin:20300101T100000\n${RULE}\nSUMMARY:Pay`],
    ["an event", [...event, ...alarm].join("\n")],
    ["a calendar", calendar.join("\r\n")],
    ["an indented calendar", calendar.map((line) => `    ${line}`).join("\n")],
  ])("%s", (_, text) => {
    expect(parse(text).json).toEqual({ timezone: "Europe/Berlin", rrule: { text: `${START}\n${RULE}` } });
  });
});

test.each([
  ["DTSTART:20300101T090000", "Asia/Tokyo", "Asia/Tokyo", "2030-01-01T00:00"],
  ["DTSTART:20300101T090000", undefined, "UTC", "2030-01-01T09:00"],
  ["DTSTART:20300101T090000Z", "Etc/UTC", "Etc/UTC", "2030-01-01T09:00"],
  ["DTSTART;TZID=US/Eastern:20300101T090000", "America/New_York", "America/New_York", "2030-01-01T14:00"],
  ["DTSTART;VALUE=DATE:20300101", "Asia/Tokyo", "Asia/Tokyo", "2029-12-31T15:00"],
  ["DTSTART;VALUE=DATE:16040704", "", "UTC", "1970-07-04T00:00"],
])("%s with the timezone %s", (start, given, timezone, first) => {
  const { json } = parse(`${start}\nRRULE:FREQ=YEARLY`, given);
  expect([json.timezone, ...fires(json, 1)]).toEqual([timezone, first]);
});

test.each([
  ["RRULE:FREQ=DAILY;UNTIL=20300102", ["01T08:00", "02T08:00"]],
  ["RRULE:FREQ=DAILY;UNTIL=20300102T085959", ["01T08:00"]],
  ["RRULE:FREQ=DAILY;UNTIL=20300102T080000Z", ["01T08:00", "02T08:00"]],
  ["RRULE:FREQ=DAILY;COUNT=3\nEXDATE:20300102T080000Z", ["01T08:00", "03T08:00"]],
  ["RRULE:FREQ=DAILY;COUNT=3\nEXDATE;TZID=Asia/Tokyo:20300101T170000,20300103T090000", ["02T08:00", "03T08:00"]],
  ["RRULE:FREQ=HOURLY;INTERVAL=12;COUNT=5\nEXDATE;VALUE=DATE:20300101,20300102", ["03T08:00"]],
  ["RRULE:FREQ=DAILY;COUNT=1\nRDATE:20300101T080000Z,20300105T120000Z", ["01T08:00", "05T12:00"]],
  ["RDATE;VALUE=DATE:20300109\nRDATE;VALUE=PERIOD:20300104T100000Z/PT1H", ["01T08:00", "04T10:00", "09T08:00"]],
  ["RRULE:FREQ=WEEKLY;BYDAY=FR;COUNT=2", ["04T08:00", "11T08:00"]],
  ["RRULE:FREQ=YEARLY;BYWEEKNO=2,3;COUNT=2", ["08T08:00", "15T08:00"]],
])("in January, %s", (lines, expected) => {
  const schedule = parseSchedule(parse(`${START}\n${lines}`).json);
  expect(fires(schedule)).toEqual(expected.map((time) => `2030-01-${time}`));
  expect(schedule.between(0, Infinity).count).toBe(expected.length);
});

describe("when the clocks change", () => {
  const spring = "DTSTART;TZID=America/New_York:20300309T023000\nRRULE:FREQ=DAILY;COUNT=3";
  const autumn = "DTSTART;TZID=America/New_York:20301103T003000\nRRULE:FREQ=HOURLY";

  test("a time in the gap fires at its end, and a repeated one fires once", () => {
    expect(fires(parse(spring))).toEqual(["2030-03-09T07:30", "2030-03-10T07:00", "2030-03-11T06:30"]);
    expect(fires(parse(autumn), 3)).toEqual(["2030-11-03T04:30", "2030-11-03T05:30", "2030-11-03T07:30"]);
  });

  test.each(["20300310T023000", "20300310T070000Z", "20300310T073000Z"])(
    "EXDATE:%s removes the one in the gap",
    (time) => {
      expect(fires(parse(`${spring}\nEXDATE:${time}`))).toEqual(["2030-03-09T07:30", "2030-03-11T06:30"]);
    },
  );

  test("an instant in the second pass is not taken for the first", () => {
    expect(fires(parse(`${autumn};UNTIL=20301103T061000Z\nEXDATE:20301103T063000Z`))).toEqual([
      "2030-11-03T04:30",
      "2030-11-03T05:30",
    ]);
  });

  test("an RDATE in the second pass fires at its end, unless it is excluded", () => {
    const text = "DTSTART;TZID=America/New_York:20301103T003000\nRDATE:20301103T061000Z";
    expect(fires(parse(text))).toEqual(["2030-11-03T04:30", "2030-11-03T07:00"]);
    expect(fires(parse(`${text}\nEXDATE:20301103T061000Z`))).toEqual(["2030-11-03T04:30"]);
  });

  test.each([
    [{ rrule: { text: `${START}\nRDATE:20301027T011000Z` } }, ["2030-01-01T08:00", "2030-10-27T02:00"]],
    [{ rrule: { text: ruled("FREQ=DAILY;UNTIL=20300101T060000Z") } }, []],
    [{ rrule: { text: `${START}\nEXDATE:20300101T080000Z` }, calendar: { closedDaysOfWeek: [0] } }, []],
    [{ every: { interval: "1w", anchor: "2030-01-06T21:30:00Z" }, calendar: { closedDaysOfWeek: [0] } }, []],
  ])("a stored schedule opens under other zone rules: %j", (input, expected) => {
    onTestFinished(() => setZoneData(bundled));
    setZoneData(NEWER_ZONE_DATA);
    const { json } = parseSchedule({ timezone: "Europe/Berlin", ...input });
    setZoneData(bundled);
    const schedule = storedSchedule(json);
    expect(fires(schedule)).toEqual(expected);
    expect(summarize(schedule)).toMatch(/\w/);
  });

  test("an instant stays where it is under new zone rules", () => {
    onTestFinished(() => setZoneData(bundled));
    const schedule = parse(`${START}\nRDATE:20300105T120000Z`);
    setZoneData(NEWER_ZONE_DATA);
    expect(fires(schedule)).toEqual(["2030-01-01T06:00", "2030-01-05T12:00"]);
  });
});

test("a century of seconds is counted, and a rare day is found", () => {
  const [afterMs, throughMs] = [Date.UTC(9000, 0), Date.UTC(9100, 0)];
  const seconds = parse("DTSTART:19700101T000000Z\nRRULE:FREQ=SECONDLY;BYSETPOS=-1");
  expect(seconds.between(afterMs, throughMs)).toEqual({ count: (throughMs - afterMs) / 1000, lastMs: throughMs });
  const leapDays = Array.from({ length: 1138 }, (_, turn) => new Date(Date.UTC(2030 + 7 * turn, 1, 29, 9)));
  const mondays = leapDays.filter((date) => date.getUTCDate() === 29 && date.getUTCDay() === 1);
  const rare = parse("DTSTART:20300101T090000Z\nRRULE:FREQ=YEARLY;INTERVAL=7;BYMONTH=2;BYMONTHDAY=29;BYDAY=MO");
  expect(nextFires(rare, 0, 1000)).toEqual(mondays);
});

test.each(["SECONDLY", "HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"])(
  "%s takes the greatest INTERVAL",
  (frequency) => {
    const second = frequency === "SECONDLY" ? "2061-09-09T08:46" : undefined;
    const [first, next] = fires(parse(ruled(`FREQ=${frequency};INTERVAL=1000000000`)));
    expect([first, next]).toEqual(["2030-01-01T08:00", second]);
  },
);

test.each([
  [RULE, "has no DTSTART"],
  ["", "has no DTSTART"],
  [7, "7 is not text"],
  [`${START}\n${START}`, "more than one DTSTART"],
  [`${START}\n${RULE}\n${RULE}`, "more than one RRULE"],
  [`${START}\n${RULE}\nEXDATES:20300115T090000`, "is not a line of a recurrence"],
  [`${START}\n${RULE}\nEXRULE:FREQ=MONTHLY`, "has an EXRULE"],
  [`BEGIN:VEVENT\n${START}\n${RULE}`, "has no END"],
  [`BEGIN:VEVENT\n${START}\nEND:VEVENT\n`.repeat(2), "holds 2 events"],
  ["DTSTART;TZID=W. Europe Standard Time:20300101T090000", "not an IANA time zone"],
  ["DTSTART;TZ=Europe/Berlin:20300101T090000", "takes only TZID and VALUE"],
  ["DTSTART;TZID=Asia/Tokyo:20300101T090000", "is in Asia/Tokyo, but the schedule's timezone is Europe/Berlin"],
  ["DTSTART:20300101T090000Z", "remove the Z"],
  [`${START}Z`, "both a TZID and a Z"],
  ["DTSTART:2030-01-01T09:00:00", "write it like 20300131T090000"],
  ["DTSTART:20300230T090000", "does not exist"],
  [ruled("BYDAY=MO"), "has no FREQ"],
  [ruled("FREQ=DAILY;BYDAYS=MO"), "is not a part of an RRULE"],
  [ruled("FREQ=DAILY;BYDAY=MO;BYDAY=TU"), "BYDAY twice"],
  [ruled("FREQ=DAILY;INTERVAL=0"), "INTERVAL cannot be"],
  [ruled("FREQ=DAILY;COUNT=100001"), "from 1 to 100000"],
  [ruled("FREQ=DAILY;COUNT=1;UNTIL=20310101"), "both COUNT and UNTIL"],
  [ruled("FREQ=MONTHLY;BYMONTHDAY=0"), "BYMONTHDAY cannot be"],
  [ruled("FREQ=MONTHLY;BYWEEKNO=1"), "does not go with FREQ=MONTHLY"],
  [ruled("FREQ=WEEKLY;BYDAY=2TU"), "a number in BYDAY"],
  [ruled("FREQ=DAILY;UNTIL=20291231"), "UNTIL is before DTSTART"],
  [ruled("FREQ=DAILY;COUNT=1\nEXDATE:20300101"), "EXDATE removes every occurrence"],
  [ruled("FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30"), "never fires"],
  [ruled("FREQ=DAILY;INTERVAL=7;BYDAY=MO"), "never fires"],
  [ruled("FREQ=SECONDLY;BYSETPOS=2"), "never fires"],
  [ruled("FREQ=SECONDLY;INTERVAL=2;BYSECOND=1"), "never fires"],
  [ruled("FREQ=YEARLY;BYSECOND=60"), "never fires"],
  [ruled(`FREQ=DAILY;BYHOUR=${"1,".repeat(2048)}1`), "limit of 4096"],
  [`${START}\nRDATE:${"20300102,".repeat(2000)}20300103`, "limit of 2000"],
  [`${START}\nSUMMARY:${"x".repeat(131_072)}`, "limit of 131072"],
])("refusal %#", (text, problem) => {
  expect(() => parse(text, "Europe/Berlin")).toThrow(ScheduleError);
  expect(() => parse(text, "Europe/Berlin")).toThrow(problem);
});

test.each([
  ["FREQ=WEEKLY;INTERVAL=2", "Every other Tuesday at 09:00"],
  ["FREQ=WEEKLY;INTERVAL=3;BYDAY=MO,TU,WE,TH,FR", "Every 3 weeks on weekdays at 09:00"],
  ["FREQ=DAILY;BYDAY=SA,SU;BYHOUR=8,17", "Every Saturday and Sunday at 08:00 and 17:00"],
  ["FREQ=DAILY;INTERVAL=2;BYMONTH=1", "Every other day at 09:00, only in January"],
  [
    "FREQ=MONTHLY;BYMONTH=3,6,9,12;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2",
    "The second-to-last weekday of each quarter at 09:00",
  ],
  ["FREQ=MONTHLY;INTERVAL=3;BYDAY=1MO", "The first Monday of each quarter at 09:00"],
  ["FREQ=MONTHLY;INTERVAL=3;BYDAY=-1MO", "The last Monday of January, April, July and October at 09:00"],
  ["FREQ=MONTHLY;INTERVAL=18;BYMONTHDAY=10,11,12", "The 10th through 12th of every 18th month at 09:00"],
  [
    "FREQ=MONTHLY;BYMONTHDAY=28,29,30;BYSETPOS=-1",
    "The 28th through 30th of each month at 09:00, but only the last of these in each month",
  ],
  ["FREQ=YEARLY", "The 1st of January at 09:00"],
  ["FREQ=YEARLY;BYMONTH=11;BYDAY=4TH", "The fourth Thursday of November at 09:00"],
  ["FREQ=YEARLY;BYMONTH=6,7;BYDAY=FR;BYSETPOS=-1", "The last Friday of each year that falls in June or July at 09:00"],
  ["FREQ=YEARLY;BYWEEKNO=20;BYDAY=MO", "On Monday of the 20th week of each year at 09:00"],
])("%s in words", (rule, words) => {
  expect(summarize(parse(ruled(rule)))).toBe(`${words}, from 2030-01-01 (Europe/Berlin)`);
});

test.each([
  [
    "RRULE:FREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10,11;COUNT=6",
    "Every 20 minutes, during hours 9 through 11, from 2030-01-01 at 09:00, 6 times",
  ],
  [
    "RRULE:FREQ=DAILY;UNTIL=20300201\nEXDATE:20300102",
    "Every day at 09:00, from 2030-01-01, through 2030-02-01, except 1 listed date",
  ],
  ["RDATE:20300102,20300103", "On 2030-01-01 at 09:00, plus 2 listed dates"],
])("%s in words", (lines, words) => {
  expect(summarize(parse(`${START}\n${lines}`))).toBe(`${words} (Europe/Berlin)`);
});

test("a job follows its rule through a restart, counts what it missed, and ends with it", async () => {
  const text = `DTSTART:${iso(T + HOUR).replace(/[-:]|\.000/g, "")}\nRRULE:FREQ=HOURLY;INTERVAL=2;COUNT=4`;
  const before = await startServer();
  const job = await put(before, { id: "report", schedule: { rrule: { text } } });
  expect([job.schedule.rrule.text, hoursOf(job.nextFireAt)]).toEqual([text, 1]);
  const first = await before.tick(T + HOUR);
  await before.ack(first.fired);
  const server = await before.restart(T + 2 * HOUR);
  const late = await server.tick(T + 99 * HOUR);
  expect(brief([...first.fired, ...late.fired])).toEqual([
    [1, 0],
    [7, 2],
  ]);
  expect((await server.call("GetJob", { id: "report" })).job.nextFireAt).toBeUndefined();
});
