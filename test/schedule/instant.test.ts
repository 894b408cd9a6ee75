import { expect, test } from "vitest";
import { MAX_INSTANT_MS, parseInstant } from "../../core/schedule/instant.js";

const NOON_MS = Date.UTC(2028, 1, 29, 12);

test.each([
  "2028-02-29T12:00:00Z",
  "2028-02-29t12:00:00z",
  "2028-02-29 14:00:00+0200",
  "2028-02-29T06:30:00.000000000-05:30",
  "2028-02-29 12:00 UTC",
  "2028-02-29T11:59:60Z",
  " 2028-03-01T01:00:00+13\r\n",
  new Date(NOON_MS),
  NOON_MS,
])("reads %j", (value) => {
  expect(parseInstant(value, "time", "up")).toBe(NOON_MS);
});

test.each(["2028-02-29T12:00:00.2500000000000001Z", NOON_MS + 250.5])("rounds %j as asked", (value) => {
  expect(parseInstant(value, "time", "down")).toBe(NOON_MS + 250);
  expect(parseInstant(value, "time", "up")).toBe(NOON_MS + 251);
});

test("takes both ends of the range", () => {
  expect(parseInstant("1969-12-31T19:00:00-05:00", "time", "up")).toBe(0);
  expect(parseInstant("9999-12-31T23:59:59.999Z", "time", "up")).toBe(MAX_INSTANT_MS);
});

test.each([
  ["2030-01-01T09:00:00", "has no zone"],
  ["2030-01-01", "has no time and no zone"],
  ["2030-02-30T00:00:00Z", "does not exist"],
  ["2030-13-01T00:00:00Z", "no month 13"],
  ["2030-01-01T24:00:00Z", "does not exist"],
  ["2030-01-01T00:00:00+24:00", "impossible offset"],
  ["01/02/2030", "not a date and time"],
  [new Date(Number.NaN), "an invalid Date"],
  [null, "not a date and time"],
  ["0070-01-01T00:00:00Z", "1970 to 9999"],
  [MAX_INSTANT_MS + 1, "1970 to 9999"],
])("refuses %j: %s", (value, cause) => {
  expect(() => parseInstant(value, "time", "up")).toThrow(cause);
});
