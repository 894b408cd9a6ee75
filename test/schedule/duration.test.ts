import { expect, test } from "vitest";
import { formatDuration, parseDuration } from "../../core/schedule/duration.js";

test.each([
  ["0", 0, "0s"],
  [1500, 1500, "1s500ms"],
  [".1s", 100, "100ms"],
  ["1.1h", 3_960_000, "1h6m"],
  [" 1H 30 m ", 5_400_000, "1h30m"],
  ["5 minutes", 300_000, "5m"],
  ["1w1d", 691_200_000, "8d"],
])("%j is %i ms, written %s", (value, ms, text) => {
  expect(parseDuration(value, "span")).toBe(ms);
  expect(formatDuration(ms)).toBe(text);
  expect(parseDuration(text, "span")).toBe(ms);
});

test.each([
  ["30", "has no unit"],
  ["1h30", "is not a duration"],
  ["", "is not a duration"],
  [Number.NaN, "is not a duration"],
  ["1y", 'unknown unit "y"'],
  ["-5s", "is negative"],
  ["0.5ms", "finer than a millisecond"],
  [0.5, "finer than a millisecond"],
  ["9999999d", "use a shorter duration"],
])("refuses %j: %s", (value, cause) => {
  expect(() => parseDuration(value, "span")).toThrow(cause);
});
