import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { readCalendarFiles } from "../../../cli/calendar/calendar-files.js";

const folder = mkdtempSync(join(tmpdir(), "tocsin-holidays-"));
afterAll(() => rmSync(folder, { recursive: true }));

function read(content, except = []) {
  writeFileSync(join(folder, "days"), content);
  const { dates, warnings } = readCalendarFiles(["days"], except, folder);
  return { dates: dates.sort(), warnings };
}

/** A space before a name in capitals stands for a line break. */
const lines = (text) => text.replace(/ (?=[A-Z-]{3,}[:;])/g, "\r\n");
const event = (text) => `BEGIN:VEVENT ${text} END:VEVENT`;
const ics = (...parts) => lines(`BEGIN:VCALENDAR ${parts.join(" ")} END:VCALENDAR`);
const december = (...days) => days.map((day) => `2030-12-${day}`);
const CHRISTMAS = "DTSTART;VALUE=DATE:20301225";

describe("iCalendar", () => {
  test.each([
    [`${CHRISTMAS} DTEND;VALUE=DATE:20301226`, [25]],
    [`${CHRISTMAS} DTEND;VALUE=DATE:20301228`, [25, 26, 27]],
    [`${CHRISTMAS} DURATION:P2D`, [25, 26]],
    [CHRISTMAS, [25]],
    ["DTSTART:20301225 DTEND:20301225 RRULE:", [25]],
    ["DTSTART;VALUE=DA\r\n TE:2030\r\n\t1225", [25]],
    ['DTSTART;TZID="(UTC+01:00) Berlin":20301225T000000 DTEND;TZID=Europe/Berlin:20301227T000000', [25, 26]],
    ["DTSTART:20301225T000000Z DTEND:20301226T235959Z", [25, 26]],
    ["DTSTART:20301225T000000 DURATION:PT24H", [25]],
    ["DTSTART:20301224T230000Z DTEND:20301225T230000Z X-MICROSOFT-CDO-ALLDAYEVENT:TRUE", [25]],
    ["DTSTART:20301225T080000Z DTEND:20301226T080000Z X-MICROSOFT-CDO-ALLDAYEVENT:TRUE", [25]],
    [`${CHRISTMAS} BEGIN:VALARM DURATION:P5D SUMMARY:Soon END:VALARM`, [25]],
    [`${CHRISTMAS} RDATE;VALUE=DATE:20301227,20301231`, [25, 27, 31]],
    [`${CHRISTMAS} RRULE:FREQ=DAILY;COUNT=4 EXDATE;VALUE=DATE:20301225,20301227`, [26, 28]],
    [`${CHRISTMAS} RRULE:FREQ=DAILY;UNTIL=20301226`, [25, 26]],
    [`${CHRISTMAS} RRULE:FREQ=DAILY;UNTIL=20301225T230000Z`, [25, 26]],
    ["DTSTART;TZID=America/New_York:20301225T000000 RRULE:FREQ=DAILY;UNTIL=20301227T045959Z", [25, 26]],
    [`${CHRISTMAS} STATUS:CANCELLED`, []],
    [`${CHRISTMAS} RRULE:FREQ=DAILY;UNTIL=20301224`, []],
  ])("%j", (text, days) => {
    expect(read(ics(event(text)))).toEqual({ dates: december(...days), warnings: [] });
  });

  test("a time in UTC is read in the calendar's zone, whose own rules close nothing", () => {
    const zone = "BEGIN:VTIMEZONE BEGIN:STANDARD DTSTART:19700405T030000 RRULE:FREQ=YEARLY END:STANDARD END:VTIMEZONE";
    const day = event("DTSTART:20301224T110000Z DTEND:20301225T110000Z");
    expect(read(ics("X-WR-TIMEZONE:Pacific/Auckland", zone, day)).dates).toEqual(december(25));
  });

  test("a yearly rule covers 2020 to 2060, however early it starts", () => {
    const { dates } = read(ics(event("DTSTART;VALUE=DATE:19411127 RRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=4TH")));
    expect([dates.length, dates[0], dates[10], dates.at(-1)]).toEqual([41, "2020-11-26", "2030-11-28", "2060-11-25"]);
  });

  test("single occurrences are moved and cancelled", () => {
    const text = ics(
      event("UID:a RECURRENCE-ID;VALUE=DATE:20321225 DTSTART;VALUE=DATE:20321227"),
      event(`UID:a ${CHRISTMAS} RRULE:FREQ=YEARLY;COUNT=4`),
      event("UID:a RECURRENCE-ID:20311225T000000 DTSTART;VALUE=DATE:20311225 STATUS:CANCELLED"),
    );
    expect(read(text).dates).toEqual(["2030-12-25", "2032-12-27", "2033-12-25"]);
  });

  test("what an edit has replaced closes nothing", () => {
    const text = ics(
      event(`UID:a SEQUENCE:2 ${CHRISTMAS} RRULE:FREQ=DAILY;COUNT=2`),
      event(`UID:a SEQUENCE:1 ${CHRISTMAS} RRULE:FREQ=DAILY;COUNT=5`),
      event("UID:a SEQUENCE:1 RECURRENCE-ID:20301226 DTSTART:20301230 RRULE:FREQ=DAILY;COUNT=5"),
      event("UID:a SEQUENCE:1 RECURRENCE-ID:20301228 DTSTART:20301231"),
    );
    expect(read(text).dates).toEqual(december(25, 30));
  });

  test("Google's observances and Apple's working days stay open", () => {
    const google = (day, description) =>
      event(`DTSTART;VALUE=DATE:203012${day} UID:203012${day}_x1@google.com DESCRIPTION:${description}`);
    const text = ics(
      google(24, "Observance\\nTo hide these\\, go to Settings > Holidays"),
      google(25, "Public holiday"),
      google(31, "Gedenktag\\nZum Ausblenden: Einstellungen\u00a0> Feiertage"),
    );
    expect(read(text)).toEqual({ dates: december(25), warnings: [] });
    const apple = ics(
      event("DTSTART:20301222"),
      event(`${CHRISTMAS} X-APPLE-SPECIAL-DAY:WORK-HOLIDAY`),
      event("DTSTART:20301228 X-APPLE-SPECIAL-DAY:ALTERNATE-WORKDAY"),
    );
    expect(read(apple).dates).toEqual(december(25));
  });

  test("except leaves out holidays by name, even those that would be refused", () => {
    const eve = event("SUMMARY:New Year’s Eve DTSTART:20301231 X-APPLE-UNIVERSAL-ID:1");
    expect(read(ics(eve)).warnings).toEqual([expect.stringMatching(/^days:2: .*which events are days off/)]);
    const text = ics(eve, event(CHRISTMAS), event("SUMMARY:Party DTSTART:20301220T150000"));
    expect(read(text, ["year's eve", "party", "Easter"])).toEqual({
      dates: december(25),
      warnings: [expect.stringContaining('no holiday has "Easter"')],
    });
  });

  test("endless rules do not hide that the movable holidays run out", () => {
    const easters = ["20300421", "20310413", "20320328"].map((date) => event(`SUMMARY:Easter DTSTART:${date}`));
    const { warnings } = read(ics(event(`${CHRISTMAS} RRULE:FREQ=YEARLY`), ...easters));
    expect(warnings).toEqual([expect.stringContaining('"Easter" end in 2032')]);
  });

  test.each([
    [ics(event("SUMMARY:Half DTSTART:20301224T120000 DTEND:20301225T000000")), /^days:4: the event "Half" .*midnight/],
    [ics(event("DTSTART:20301224T230000Z DTEND:20301225T230000Z")), /^days:3: .*midnight/],
    [ics(event(`${CHRISTMAS} DTEND:20301224`)), /^days:4: .*ends before/],
    [ics(event("DTSTART:20300230")), /^days:3: .*not a date/],
    [ics(event("SUMMARY:x")), /^days:2: .*no DTSTART/],
    [ics(event(`${CHRISTMAS} DURATION:soon`)), /^days:4: .*not a duration/],
    [ics(event(`${CHRISTMAS} RRULE:FREQ=SOMETIMES`)), /^days:4: .*rule/],
    [ics(event(`${CHRISTMAS} RRULE:FREQ=SECONDLY`)), /^days:4: .*within a day/],
    [ics(event(`${CHRISTMAS} EXRULE:FREQ=YEARLY`)), /^days:4: .*EXRULE/],
    [ics(event(`${CHRISTMAS} DTEND:99991231`)), /^days:2: closes too many days/],
    [lines(`BEGIN:VCALENDAR ${event(CHRISTMAS)}`), /^days:1: .*cut short/],
    [ics("VERSION:2.0"), /has no iCalendar events/],
    ["\n<!DOCTYPE html>\n<p>2030-12-25</p>", /is a web page/],
    [Buffer.from(ics(event(CHRISTMAS)), "utf16le"), /not UTF-8/],
  ])("refusal %#", (content, message) => expect(() => read(content)).toThrow(message));
});

describe("a list", () => {
  test.each([
    "2030-12-01\n2030-12-25\n",
    "\ufeffHolidays 2030/31\r\n\r\nName;Date;\r\nUnion Day;01.12.2030;\r\n;;\r\nChristmas;25.12.2030;\r\n",
    '"Date","Name"\n"Dec 1, 2030","Union Day"\n"Wednesday, December 25th, 2030","Christmas, first day"',
    "# Checked 2029-01-05\n12/1/2030 Union Day\n12/25/2030 # not 2030-12-26\n// 2030-12-31",
    "Union Day: 1\u00a0Dec\u00a02030\nChristmas: 25th of December 2030",
    "1\t01-Dec-2030\t4th of July\n2\t25-DEC-2030\tChristmas",
    "['2030/12/1', '2030/12/25']",
    "20301201\r20301225",
    "start,end\n2030-12-01 00:00:00,2030-12-01\n2030-12-25T00:00:00Z,2030-12-25",
    Buffer.from("2030-12-01,Fête\n2030-12-25,Noël", "latin1"),
  ])("form %#", (content) => expect(read(content)).toEqual({ dates: december("01", 25), warnings: [] }));

  test("a range has both its ends", () => {
    expect(read("Tue 24 Dec 2030 – Thu 26 Dec 2030, Christmas").dates).toEqual(december(24, 25, 26));
  });

  test("rows that close no day are named", () => {
    expect(read("Exported,2029-01-05\nDate,Name\n2030-12-25,Christmas\nTBD,Eid")).toEqual({
      dates: december(25),
      warnings: [expect.stringMatching(/^days:1: .*above the header/), expect.stringMatching(/^days:4: "TBD,Eid"/)],
    });
  });

  test.each([
    ["2030-01-01\n01/02/2030", /^days:2: .*1 February 2030 .* or 2 January 2030/],
    ["13/01/2030\n01/13/2030\n01/02/2030", /^days:3: .*can mean/],
    ["2030-01-01\n2030-02-30", /^days:2: .*does not exist/],
    ...["25/12/30", "Dec 25", "25 Dez 2030", "47842,Christmas"].map((row) => [`${row}\n2030-01-01`, /:1: .*no whole/]),
    ...["24-26 Dec 2030", "24 Dec & 25 Dec 2030", "2030-12-24/26"].map((row) => [row, /:1: .*several days/]),
    ["2030-12-24T23:00:00Z", /:1: .*time of day/],
    ["from,to\n2030-12-24,2030-12-27", /:2: .*several dates/],
    ["2030-04-19,2030-04-22\n2030-12-24,2030-12-27", /:1: .*several dates/],
    ["2030-01-01\n2030-12-25\nUpdated on 5 Jan 2029", /:3: .*inside other text/],
    ["1 Jan 2030 - 31 Dec 2030\n2030-12-25", /:1: .*365 days/],
    ["Christmas\nEaster", /^days: has no dates/],
    ["", /^days: has no dates/],
  ])("refuses %j", (content, message) => expect(() => read(content)).toThrow(message));
});
