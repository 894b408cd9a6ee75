import { fromJson } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { MissedCountResponseSchema, NextFireResponseSchema } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { tocsin, tocsinJson } from "./command.js";

// A Tuesday.
const AFTER = ["--after", "2030-01-01T00:00:00Z", "--count", "2"];

test.each([
  [["0 9 * * MON-FRI", "--timezone", "Europe/Berlin"], "01-01T08:00 01-02T08:00"],
  [["--cron", "0 0 */2 * MON", "--dialect", "vixie"], "01-07T00:00 01-21T00:00"],
  [["--cron", "0 0 1-31 * MON", "--day-rule", "full-range"], "01-07T00:00 01-14T00:00"],
  [["--at", "2030-03-01T12:00:00+02:00"], "03-01T10:00"],
  [["--every", "90m", "--anchor", "2030-01-01T00:10:00Z"], "01-01T00:10 01-01T01:40"],
  [["--daily", "17:00, 9:30"], "01-01T09:30 01-01T17:00"],
  [["--weekly", "mon", "--weekly", "Thu", "--time", "09:30"], "01-03T09:30 01-07T09:30"],
  [["--monthly", "31", "--time", "00:00"], "01-31T00:00 03-31T00:00"],
])("next %j", async (schedule, times) => {
  const json = await tocsinJson(["next", ...schedule, ...AFTER]);
  expect(json.times).toEqual(times.split(" ").map((time) => `2030-${time}:00Z`));
  expect(fromJson(NextFireResponseSchema, json).summary).not.toBe("");
});

test("next shows each time in UTC and in the schedule's zone, whatever the host's", async () => {
  const args = ["next", "--daily", "09:00", "--timezone", "europe/berlin", "--after", "2030-03-30T00:00:00Z"];
  const { stdout } = await tocsin(args, { env: { TZ: "Asia/Tokyo", LANG: "de_DE.UTF-8" } });
  expect(stdout.split("\n").slice(1, 3)).toEqual([
    "2030-03-30T08:00:00Z  Sat 2030-03-30 09:00:00 +01:00",
    "2030-03-31T07:00:00Z  Sun 2030-03-31 09:00:00 +02:00",
  ]);
});

test("a kind on the command line wins over one in a variable", async () => {
  const env = { TOCSIN_EVERY: "1h", TOCSIN_ANCHOR: "2030-01-01T00:05:00Z" };
  expect((await tocsinJson(["next", ...AFTER], { env })).times[0]).toBe("2030-01-01T00:05:00Z");
  expect((await tocsinJson(["next", "@daily", ...AFTER], { env })).times[0]).toBe("2030-01-02T00:00:00Z");
});

test("missed counts up to and including now", async () => {
  const args = ["missed", "*/15 * * * *", "--last-run-at", "2030-01-01T00:00:00Z", "--now", "2030-01-02T00:00:00Z"];
  const json = await tocsinJson(args);
  expect(json).toEqual({
    count: "96",
    overdue: true,
    lastMissedAt: "2030-01-02T00:00:00Z",
    nextFireAt: "2030-01-02T00:15:00Z",
  });
  expect(fromJson(MissedCountResponseSchema, json).count).toBe(96n);
  expect((await tocsin(args)).stdout).toMatch(/^missed +96\nlast missed +2030-01-02T00:00:00Z/m);
});

test("a one-off needs no time to count from", async () => {
  expect(await tocsinJson(["missed", "--at", "2020-01-01T00:00:00Z"])).toMatchObject({ count: "1" });
});

test.each([
  [["next"], /no schedule is given/],
  [["next", "0", "9", "a.txt", "b.txt"], /4 arguments; quote it/],
  [["next", "@daily", "--every", "1h"], /--cron and --every are each a schedule/],
  [["next", "61 * * * *"], /cron expression: .*61/],
  [["next", "@daily", "--timezone", "Mars/Olympus"], /--timezone: "Mars\/Olympus"/],
  [["next", "--weekly", "mon"], /--weekly needs a time of day/],
  [["next", "--weekly", "mon", "--time", "noon"], /--time: "noon"/],
  [["next", "--monthly", "last", "--time", "09:00"], /--monthly: "last"/],
  [["next", "--daily", "09:00", "--time", "10:00"], /--time goes with --weekly or --monthly/],
  [["missed", "@daily"], /give --last-run-at/],
])("%j is refused in one line", async (args, message) => {
  const { code, stdout, stderr } = await tocsin(args);
  expect(stderr).toMatch(message);
  expect(stderr).toMatch(/^error: .*\n$/);
  expect([code, stdout]).toEqual([2, ""]);
});
