import moment from "moment-timezone";
import bundled from "moment-timezone/data/packed/latest.json" with { type: "json" };
import { afterEach, expect, test } from "vitest";
import { nextFire, parseSchedule, ScheduleError, setZoneData, zoneDataVersion } from "../../core/schedule/index.js";
import { instantReaching, offsetAt, Zone } from "../../core/schedule/zone.js";
import { NEWER_ZONE_DATA } from "../support/zone-data.js";

const HOUR_MS = 3_600_000;
const nineIn = (timezone) => parseSchedule({ timezone, cron: { expression: "0 9 15 1 *" } });
const in2027 = (schedule) => nextFire(schedule, "2027-01-01T00:00Z").toISOString().slice(11, 16);

afterEach(() => setZoneData(bundled));

test("Vancouver stays on summer time, whatever the runtime knows", () => {
  expect(in2027(nineIn("America/Vancouver"))).toBe("16:00");
});

test("every zone is unpacked as Moment unpacks it", () => {
  const wrong = moment.tz.names().filter((name) => {
    const { untils, offsets } = moment.tz.zone(name);
    const lastInstants = untils.map((untilMs) => Math.min(untilMs - 1, Date.UTC(2499, 11, 31)));
    const differs = (ms, index) => offsetAt(ms, name) + Math.round(offsets[index] * 60_000) !== 0;
    return lastInstants.some(differs) || untils.slice(0, -1).some((ms, index) => differs(ms, index + 1));
  });
  expect(wrong).toEqual([]);
});

test("New York changes its clocks by its rule in every year through 9999", () => {
  const sundayFrom = (ms) => ms + ((7 - new Date(ms).getUTCDay()) % 7) * 24 * HOUR_MS;
  const zone = Zone.named("America/New_York");
  let span = zone.spanAt(Date.UTC(2007, 0));
  const wrongYears = [];
  for (let year = 2007; year <= 9999; year++) {
    const summer = zone.spanAt(span.endMs);
    span = zone.spanAt(summer.endMs);
    const found = [summer.startMs, summer.previousOffsetMs, summer.offsetMs, span.startMs, span.offsetMs];
    const [springMs, autumnMs] = [Date.UTC(year, 2, 8, 7), Date.UTC(year, 10, 1, 6)].map(sundayFrom);
    if (`${found}` !== `${[springMs, -5 * HOUR_MS, -4 * HOUR_MS, autumnMs, -5 * HOUR_MS]}`) wrongYears.push(year);
  }
  expect(wrongYears).toEqual([]);
});

test("in every zone, the year in which the data ends joins the cycle of 400 years before it", () => {
  const cycleMs = Date.UTC(2400, 0) - Date.UTC(2000, 0);
  for (const name of bundled.zones.map((zone) => zone.split("|")[0])) {
    const [last, earlier] = [0, cycleMs].map((ms) => Zone.named(name).spanAt(Date.UTC(2499, 6) - ms));
    if (last.endMs === Infinity) expect(last.startMs, name).toBeLessThan(Date.UTC(2099, 0));
    else expect(last, name).toEqual({ ...earlier, startMs: earlier.startMs + cycleMs, endMs: earlier.endMs + cycleMs });
  }
});

test.each([
  ["America/Santiago", "2025-09-07", "2025-09-07T04:00Z"],
  ["America/Havana", "2025-11-02", "2025-11-02T04:00Z"],
  ["Pacific/Apia", "2011-12-30", "2011-12-30T10:00Z"],
])("a day starts once in %s, though its midnight on %s is skipped or repeated", (zone, date, start) => {
  expect(instantReaching(Date.parse(date), zone)).toBe(Date.parse(start));
});

test.each([
  ["US/Pacific-New", "17:00"],
  ["Canada/East-Saskatchewan", "15:00"],
])("%s, which IANA has dropped, can still be read", (name, time) => {
  expect(nineIn(name.toLowerCase()).json.timezone).toBe(name);
  expect(in2027(nineIn(name))).toBe(time);
});

test("supplied data holds for schedules that are parsed already, and brings its new names", () => {
  const schedule = nineIn("Europe/Berlin");
  expect(in2027(schedule)).toBe("08:00");
  expect(() => nineIn("Europe/New_Town")).toThrow("not an IANA time zone");
  setZoneData(`\ufeff${JSON.stringify(NEWER_ZONE_DATA)}\r\n`);
  expect(zoneDataVersion()).toBe("2099a");
  expect([schedule, nineIn("europe/new_town")].map(in2027)).toEqual(["06:00", "06:00"]);
});

test("a name that supplied data lacks keeps its rules", () => {
  setZoneData({ ...NEWER_ZONE_DATA, links: [] });
  expect(in2027(nineIn("Asia/Calcutta"))).toBe("03:30");
});

const withZone = (zone) => ({ ...NEWER_ZONE_DATA, zones: [...bundled.zones, zone] });

test.each([
  ["not valid JSON", '{"version": "2099a", "zones": ['],
  ['no "zones" and "links"', null],
  ['no "zones" and "links"', { ...NEWER_ZONE_DATA, zones: [{ name: "Europe/Berlin" }] }],
  ["not an IANA release", { ...NEWER_ZONE_DATA, version: "latest" }],
  ["damaged zone", withZone("A/Short|X|0")],
  ["damaged zone", withZone("A/Digit|X|-3?|0||")],
  ["damaged zone", withZone("A/Day|X|o0|0||")],
  ["damaged zone", withZone("A/Index|X Y|0 10|02|10|")],
  ["damaged zone", withZone("A/Ends|X Y|0 10|010|10|")],
  ["damaged zone", withZone("A/Backwards|X Y|0 10|010|10 -5|")],
  ["defines Europe/Berlin twice", withZone("Europe/Berlin|X|0|0||")],
  ["spells Asia/Calcutta as Asia/CALCUTTA", withZone("Asia/CALCUTTA|X|0|0||")],
  ["link to no zone", { ...NEWER_ZONE_DATA, links: ["Mars/Olympus|Mars/Tharsis"] }],
  ["reach the year 2499", { version: "2099a", zones: ["Europe/Berlin|+03|-30|0||"], links: [] }],
])("bad data is refused and changes nothing: %s", (problem, data) => {
  expect(() => setZoneData(data)).toThrow(ScheduleError);
  expect(() => setZoneData(data)).toThrow(problem);
  expect([zoneDataVersion(), in2027(nineIn("Europe/Berlin"))]).toEqual([bundled.version, "08:00"]);
});
