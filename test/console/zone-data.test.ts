import { test } from "vitest";
import { tempFile } from "../cli/command.js";
import { startSidecar } from "../support/sidecar.js";
import { NEWER_ZONE_DATA } from "../support/zone-data.js";
import { startConsole } from "./support.js";

const zoneFlags = () => ["--zone-data", tempFile("zones.json", JSON.stringify(NEWER_ZONE_DATA))];
const seeRow = (page, name) => page.getByRole("row", { name }).first().waitFor();

test("the preview follows the server's zone rules, also when it restarts with others", async () => {
  const { page, sidecar, allowErrors } = await startConsole();
  await page.goto("/jobs/-/new");
  await page.getByLabel("Times", { exact: true }).fill("09:00");
  await page.getByLabel("Time zone", { exact: true }).fill("America/Vancouver");
  await seeRow(page, /09:00 UTC-07:00.* 16:00 UTC\+00:00/);
  await page.getByLabel("Time zone", { exact: true }).fill("Europe/Berlin");
  await seeRow(page, /09:00 UTC\+01:00.* 08:00 UTC\+00:00/);

  allowErrors(/net::ERR_/);
  await sidecar.stop();
  await startSidecar({ port: sidecar.port, flags: zoneFlags() });
  await seeRow(page, /09:00 UTC\+03:00.* 06:00 UTC\+00:00/);
});

test("the public sees a job in a zone that only the supplied data has", async () => {
  const { page, call } = await startConsole({ role: "public", flags: zoneFlags() });
  const schedule = { timezone: "Europe/New_Town", daily: { times: [{ hour: 9 }] } };
  await call("PutJob", { job: { id: "a", schedule } });
  await page.goto("/jobs/a");
  await seeRow(page, /09:00 UTC\+03:00.* 06:00 UTC\+00:00/);
});
