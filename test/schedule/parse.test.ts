import { fromJson, toJson } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { parseSchedule } from "../../core/schedule/index.js";
import { ScheduleSchema } from "../../gen/tocsin/v1/schedule_pb.js";

const cron = (expression, dayRule = "DAY_RULE_LITERAL_STAR") => ({ timezone: "UTC", cron: { expression, dayRule } });
const times = [
  { hour: 0, minute: 0 },
  { hour: 9, minute: 30 },
];

// Each row is the stored form, then other spellings of it.
const SPELLINGS = [
  [cron("0 9 * * MON-FRI"), " 00\t09  ? * mon-Fri\r\n", '\uFEFF{"cron": {"expression": "0 9 * * MON-FRI"}}\r\n'],
  [cron("0,30 0 * * 0,3"), "30,0,30 0 * * 3,7", { timezone: "", cron: { expression: "0,30 0 * * 7,0,3" }, at: null }],
  [cron("30,*/20 1 * * *"), "30,*/20 01 * * ?"],
  [cron("@daily"), "@DAILY", { cron: { expression: "@daily", dayRule: "DAY_RULE_UNSPECIFIED" } }],
  [
    cron("0 0 1-31 * 1", "DAY_RULE_FULL_RANGE"),
    cron("0 0 1-31 * 1", "Full-Range"),
    cron("0 0 1-31 * 1", 2),
    { cron: { expression: "0 0 1-31 * 1", day_rule: "full_range" } },
  ],
  [
    { timezone: "UTC", at: { time: "2030-01-01T00:00:00.001Z" } },
    { at: { time: "2030-01-01 02:00:00.000001+0200" } },
    { at: { time: new Date(Date.UTC(2030, 0) + 1) } },
  ],
  [{ timezone: "UTC", every: { interval: "0.100s" } }, { every: { interval: "0.1s" } }, { every: { interval: 100 } }],
  [
    { timezone: "UTC", every: { interval: "5400s", anchor: "1970-01-01T00:00:00Z" } },
    { every: { anchor: 0, interval: "1h30m" } },
  ],
  [
    { timezone: "Asia/Kolkata", daily: { times } },
    { daily: { times: ["9:30", {}, { minute: "30", hour: 9 }] }, timezone: " asia/KOLKATA " },
  ],
  [
    { timezone: "UTC", weekly: { daysOfWeek: [0, 2, 6], times } },
    { weekly: { times, days_of_week: ["Saturday", 7, "tue", 0] } },
  ],
  [{ timezone: "UTC", monthly: { daysOfMonth: [2, 10], times } }, { monthly: { times, daysOfMonth: [10, 2, 10] } }],
];

test.each(SPELLINGS)("%j is canonical", (canonical, ...others) => {
  for (const input of [canonical, ...others]) {
    expect(JSON.stringify(parseSchedule(input).json)).toBe(JSON.stringify(canonical));
  }
  const overTheWire = toJson(ScheduleSchema, fromJson(ScheduleSchema, canonical));
  expect(parseSchedule(overTheWire).json).toEqual(canonical);
});

test("a parsed schedule is returned as it is", () => {
  const schedule = parseSchedule("@hourly");
  expect(parseSchedule(schedule)).toBe(schedule);
});

test("zones are spelled as IANA spells them", () => {
  const aliases = "Asia/Kolkata Asia/Calcutta Europe/Kyiv US/Pacific Etc/GMT+3 EST5EDT NZ-CHAT W-SU America/Knox_IN";
  for (const name of [...Intl.supportedValuesOf("timeZone"), ...aliases.split(" ")]) {
    expect(parseSchedule({ timezone: name.toUpperCase(), at: { time: 0 } }).json.timezone).toBe(name);
  }
});
