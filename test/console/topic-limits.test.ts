import { expect, test } from "vitest";
import { hourly } from "../support/jobs.js";
import { FULL_TOKEN, READ_TOKEN } from "../support/secrets.js";
import { iso, startConsole, T } from "./support.js";

test("shows a token that is limited to a topic its own records on every page, with no failed call", async () => {
  const { sidecar, page, call } = await startConsole({ role: "read" });
  await sidecar.rotate({ full: FULL_TOKEN, read: `${READ_TOKEN} topics=acme.*` });
  for (const topic of ["acme.mail", "rival.mail"]) {
    await call("Arm", { bundles: [{ source: topic, claims: [{ id: "c", expiresAt: iso(T + 1000) }] }], topic });
    await call("PutJob", { job: hourly({ id: topic, topic }) });
    await call("RunJob", { id: topic });
    await call("PauseTopic", { topic });
  }
  for (const path of ["/", "/jobs", "/jobs/acme.mail", "/deadlines", "/fires", "/topics"]) {
    await page.goto(path);
    await page.getByRole("table").first().waitFor();
    await page.getByRole("main").getByText("acme.mail").first().waitFor();
    expect(await page.getByRole("main").innerText()).not.toContain("rival");
  }
});
