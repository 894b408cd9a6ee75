// Every example of RFC 5545, section 3.8.5.3, with the dates that it lists.

import moment from "moment-timezone";
import { expect, test } from "vitest";
import { nextFires, parseSchedule } from "../../core/schedule/index.js";

const ZONE = "America/New_York";
const range = (first, last, step = 1) =>
  Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, index) => first + index * step);

/** Reads `1997 9:2-11 10:1,3`, which is a year and then months with their days; `2-30/2` has a step. */
function datesOf(text) {
  let year = "";
  return text.split(" ").flatMap((word) => {
    const [month, days] = word.split(":");
    if (days === undefined) year = word;
    return (days?.split(",") ?? [])
      .flatMap((item) => {
        const [first, last = first, step] = item.split(/[-/]/).map(Number);
        return range(first, last, step);
      })
      .map((day) => `${year}-${month.padStart(2, "0")}-${String(day).padStart(2, "0")}`);
  });
}

const JANUARIES = "1998 1:1-31 1999 1:1-31 2000 1:1-31";
const FIVE_WEEKS = "1997 9:2,4,9,11,16,18,23,25,30 10:2";
const OFFICE_HOURS = range(9, 16).flatMap((hour) =>
  ["00", "20", "40"].map((minute) => `${String(hour).padStart(2, "0")}:${minute}`),
);

// biome-ignore format: one example to a line
const EXAMPLES: [start: string, rule: string, dates: string, times?: string[]][] = [
  ["19970902", "FREQ=DAILY;COUNT=10", "1997 9:2-11"],
  ["19970902", "FREQ=DAILY;UNTIL=19971224T000000Z", "1997 9:2-30 10:1-31 11:1-30 12:1-23"],
  ["19970902", "FREQ=DAILY;INTERVAL=2", "1997 9:2-30/2 10:2-30/2 11:1-29/2 12:1,3"],
  ["19970902", "FREQ=DAILY;INTERVAL=10;COUNT=5", "1997 9:2,12,22 10:2,12"],
  ["19980101", "FREQ=YEARLY;UNTIL=20000131T140000Z;\n BYMONTH=1;BYDAY=SU,MO,TU,WE,TH,FR,SA", JANUARIES],
  ["19980101", "FREQ=DAILY;UNTIL=20000131T140000Z;BYMONTH=1", JANUARIES],
  ["19970902", "FREQ=WEEKLY;COUNT=10", "1997 9:2,9,16,23,30 10:7,14,21,28 11:4"],
  ["19970902", "FREQ=WEEKLY;UNTIL=19971224T000000Z", "1997 9:2,9,16,23,30 10:7,14,21,28 11:4,11,18,25 12:2,9,16,23"],
  ["19970902", "FREQ=WEEKLY;INTERVAL=2;WKST=SU", "1997 9:2,16,30 10:14,28 11:11,25 12:9,23 1998 1:6,20 2:3,17"],
  ["19970902", "FREQ=WEEKLY;UNTIL=19971007T000000Z;WKST=SU;BYDAY=TU,TH", FIVE_WEEKS],
  ["19970902", "FREQ=WEEKLY;COUNT=10;WKST=SU;BYDAY=TU,TH", FIVE_WEEKS],
  ["19970901", "FREQ=WEEKLY;INTERVAL=2;UNTIL=19971224T000000Z;WKST=SU;\n BYDAY=MO,WE,FR", "1997 9:1,3,5,15,17,19,29 10:1,3,13,15,17,27,29,31 11:10,12,14,24,26,28 12:8,10,12,22"],
  ["19970902", "FREQ=WEEKLY;INTERVAL=2;COUNT=8;WKST=SU;BYDAY=TU,TH", "1997 9:2,4,16,18,30 10:2,14,16"],
  ["19970905", "FREQ=MONTHLY;COUNT=10;BYDAY=1FR", "1997 9:5 10:3 11:7 12:5 1998 1:2 2:6 3:6 4:3 5:1 6:5"],
  ["19970905", "FREQ=MONTHLY;UNTIL=19971224T000000Z;BYDAY=1FR", "1997 9:5 10:3 11:7 12:5"],
  ["19970907", "FREQ=MONTHLY;INTERVAL=2;COUNT=10;BYDAY=1SU,-1SU", "1997 9:7,28 11:2,30 1998 1:4,25 3:1,29 5:3,31"],
  ["19970922", "FREQ=MONTHLY;COUNT=6;BYDAY=-2MO", "1997 9:22 10:20 11:17 12:22 1998 1:19 2:16"],
  ["19970928", "FREQ=MONTHLY;BYMONTHDAY=-3", "1997 9:28 10:29 11:28 12:29 1998 1:29 2:26"],
  ["19970902", "FREQ=MONTHLY;COUNT=10;BYMONTHDAY=2,15", "1997 9:2,15 10:2,15 11:2,15 12:2,15 1998 1:2,15"],
  ["19970930", "FREQ=MONTHLY;COUNT=10;BYMONTHDAY=1,-1", "1997 9:30 10:1,31 11:1,30 12:1,31 1998 1:1,31 2:1"],
  ["19970910", "FREQ=MONTHLY;INTERVAL=18;COUNT=10;BYMONTHDAY=10,11,12,\n 13,14,15", "1997 9:10-15 1999 3:10-13"],
  ["19970902", "FREQ=MONTHLY;INTERVAL=2;BYDAY=TU", "1997 9:2,9,16,23,30 11:4,11,18,25 1998 1:6,13,20,27 3:3,10,17,24,31"],
  ["19970610", "FREQ=YEARLY;COUNT=10;BYMONTH=6,7", "1997 6:10 7:10 1998 6:10 7:10 1999 6:10 7:10 2000 6:10 7:10 2001 6:10 7:10"],
  ["19970310", "FREQ=YEARLY;INTERVAL=2;COUNT=10;BYMONTH=1,2,3", "1997 3:10 1999 1:10 2:10 3:10 2001 1:10 2:10 3:10 2003 1:10 2:10 3:10"],
  ["19970101", "FREQ=YEARLY;INTERVAL=3;COUNT=10;BYYEARDAY=1,100,200", "1997 1:1 4:10 7:19 2000 1:1 4:9 7:18 2003 1:1 4:10 7:19 2006 1:1"],
  ["19970519", "FREQ=YEARLY;BYDAY=20MO", "1997 5:19 1998 5:18 1999 5:17"],
  ["19970512", "FREQ=YEARLY;BYWEEKNO=20;BYDAY=MO", "1997 5:12 1998 5:11 1999 5:17"],
  ["19970313", "FREQ=YEARLY;BYMONTH=3;BYDAY=TH", "1997 3:13,20,27 1998 3:5,12,19,26 1999 3:4,11,18,25"],
  ["19970605", "FREQ=YEARLY;BYDAY=TH;BYMONTH=6,7,8", "1997 6:5-26/7 7:3-31/7 8:7-28/7 1998 6:4-25/7 7:2-30/7 8:6-27/7 1999 6:3-24/7 7:1-29/7 8:5-26/7"],
  ["19970902", `FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13\nEXDATE;TZID=${ZONE}:19970902T090000`, "1998 2:13 3:13 11:13 1999 8:13 2000 10:13"],
  ["19970913", "FREQ=MONTHLY;BYDAY=SA;BYMONTHDAY=7,8,9,10,11,12,13", "1997 9:13 10:11 11:8 12:13 1998 1:10 2:7 3:7 4:11 5:9 6:13"],
  ["19961105", "FREQ=YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;\n BYMONTHDAY=2,3,4,5,6,7,8", "1996 11:5 2000 11:7 2004 11:2"],
  ["19970904", "FREQ=MONTHLY;COUNT=3;BYDAY=TU,WE,TH;BYSETPOS=3", "1997 9:4 10:7 11:6"],
  ["19970929", "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2", "1997 9:29 10:30 11:27 12:30 1998 1:29 2:26 3:30"],
  // The RFC prints UNTIL=19970902T170000Z for "5:00 PM", but that is 13:00 in New York, and would leave out its 15:00.
  ["19970902", "FREQ=HOURLY;INTERVAL=3;UNTIL=19970902T210000Z", "1997 9:2", ["09:00", "12:00", "15:00"]],
  ["19970902", "FREQ=HOURLY;INTERVAL=3;UNTIL=19970902T170000Z", "1997 9:2", ["09:00", "12:00"]],
  ["19970902", "FREQ=MINUTELY;INTERVAL=15;COUNT=6", "1997 9:2", ["09:00", "09:15", "09:30", "09:45", "10:00", "10:15"]],
  ["19970902", "FREQ=MINUTELY;INTERVAL=90;COUNT=4", "1997 9:2", ["09:00", "10:30", "12:00", "13:30"]],
  ["19970902", "FREQ=DAILY;BYHOUR=9,10,11,12,13,14,15,16;BYMINUTE=0,20,40", "1997 9:2,3", OFFICE_HOURS],
  ["19970902", "FREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10,11,12,13,14,15,16", "1997 9:2,3", OFFICE_HOURS],
  ["19970805", "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO", "1997 8:5,10,19,24"],
  ["19970805", "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU", "1997 8:5,17,19,31"],
  ["20070115", "FREQ=MONTHLY;BYMONTHDAY=15,30;COUNT=5", "2007 1:15,30 2:15 3:15,30"],
];

test.each(EXAMPLES.map(([start, rule, dates, times = ["09:00"]]) => ({ start, rule, dates, times })))(
  "$rule",
  ({ start, rule, dates, times }) => {
    const schedule = parseSchedule({ rrule: { text: `DTSTART;TZID=${ZONE}:${start}T090000\nRRULE:${rule}` } });
    const expected = datesOf(dates).flatMap((date) => times.map((time) => moment.tz(`${date}T${time}`, ZONE).toDate()));
    const ends = /COUNT|UNTIL/.test(rule);
    expect(nextFires(schedule, 0, expected.length + (ends ? 1 : 0))).toEqual(expected);
    const lastMs = expected[expected.length - 1].getTime();
    expect(schedule.between(0, lastMs)).toEqual({ count: expected.length, lastMs });
  },
);
