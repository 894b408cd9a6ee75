import bundled from "moment-timezone/data/packed/latest.json" with { type: "json" };
import { expect, onTestFinished, test } from "vitest";
import { nextFire, setZoneData } from "../../core/schedule/index.js";
import { createScheduler } from "../../host/index.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { NEWER_ZONE_DATA } from "../support/zone-data.js";
import { startTocsin, tempFile, tocsin, tocsinJson } from "./command.js";

const zoneFile = (more = {}) => tempFile("zones.json", JSON.stringify({ ...NEWER_ZONE_DATA, ...more }));
const nextIn = (zone) => ["next", "0 9 15 1 *", "--timezone", zone, "--after", "2027-01-01T00:00Z", "--count", "1"];

test("next computes and prints by Tocsin's rules, or by supplied ones", async () => {
  expect((await tocsin(nextIn("America/Vancouver"))).stdout).toMatch(/15T16:00:00Z +Fri 2027-01-15 09:00:00 -07:00/);
  const supplied = await tocsin(nextIn("Europe/Berlin"), { env: { TOCSIN_ZONE_DATA: zoneFile() } });
  expect(supplied.stdout).toMatch(/15T06:00:00Z +Fri 2027-01-15 09:00:00 \+03:00/);
});

test("serve plans and reads its jobs file by supplied data, and names the version", async () => {
  const lines = ["daily: 09:00", "timezone: Europe/New_Town", "startAt: 2030-01-15", "endAt: 2030-01-20"];
  const jobs = tempFile("jobs.yaml", `jobs:\n  a:\n    ${lines.join("\n    ")}\n`);
  const env = { TOCSIN_ZONE_DATA: zoneFile() };
  const { address, log } = await startSidecar({ env, flags: ["--jobs", jobs, "--manual-clock", "2030-01-01T00:00Z"] });
  expect(log.find(({ msg }) => msg === "listening").zoneData).toBe("2099a");
  expect((await tocsin(["status", "--address", address])).stdout).toMatch(/zone data +2099a\n/);
  expect((await tocsinJson(["job", "get", "a", "--address", address])).job).toMatchObject({
    startAt: "2030-01-14T21:00:00Z",
    endAt: "2030-01-20T20:59:59.999Z",
    nextFireAt: "2030-01-15T06:00:00Z",
  });
  expect((await tocsin(["job", "apply", jobs, "--address", address], { env })).stdout).toContain("1 unchanged");
});

test("data that is older than Tocsin's own is warned of", async () => {
  const { log } = await startSidecar({ flags: ["--zone-data", zoneFile({ version: "2024a" })] });
  expect(log.find(({ msg }) => msg.includes("older"))).toMatchObject({ zoneData: "2024a", bundled: bundled.version });
});

test.each([["serve"], ["watch", "."], ["missed", "@daily"]])("%s refuses a bad file by name", async (...args) => {
  const path = tempFile("zones.json", "# tzdata\n");
  const { code, stderr } = await startTocsin([...args, "--zone-data", path], { cwd: scratch() }).ended;
  expect(code).toBe(2);
  expect(stderr).toContain(`--zone-data: ${path} is not valid JSON`);
});

test("createScheduler takes a file", async () => {
  onTestFinished(() => setZoneData(bundled));
  await expect(createScheduler({ store: "memory", zoneData: scratch() })).rejects.toThrow(
    /zoneData: .* cannot be read/,
  );
  const embedded = await createScheduler({ store: "memory", zoneData: zoneFile() });
  onTestFinished(() => embedded.close());
  expect((await embedded.scheduler.getStatus({})).zoneDataVersion).toBe("2099a");
  const nine = { timezone: "Europe/Berlin", daily: { times: ["09:00"] } };
  expect(nextFire(nine, "2030-01-01T00:00Z")).toEqual(new Date("2030-01-01T06:00Z"));
});
