import { expect, test } from "vitest";
import { button, jobsConsole, see, yearly } from "./jobs-support.js";

const RESTORED = "Your unsaved changes were restored.";

test("Back and links ask before they leave unsaved edits, which are restored until saved or discarded", async () => {
  const { page, client, open } = await jobsConsole();
  await client.putJob(yearly("report"));
  const description = page.getByLabel("Description", { exact: true });
  const link = (name) => page.getByRole("link", { name, exact: true });
  const answers = [];
  const asked = [];
  page.on("dialog", (dialog) => {
    asked.push(dialog.message());
    return answers.shift() ? dialog.accept() : dialog.dismiss();
  });
  const back = () => page.evaluate(() => history.back());
  await open("/jobs/report");
  await link("Edit").click();
  await description.fill("mine");

  await link("Fires").click();
  await back();
  await expect.poll(() => asked.length).toBe(2);
  await link("report").click();
  await button(page, "Keep editing").click();
  expect([new URL(page.url()).pathname, await description.inputValue()]).toEqual(["/jobs/report/edit", "mine"]);
  expect(await page.getByText(RESTORED).count()).toBe(0);

  answers.push(true);
  await back();
  await link("Edit").click();
  await see(page, RESTORED);
  expect(await description.inputValue()).toBe("mine");
  await link("report").click();
  await button(page, "Leave").click();
  await link("Fires").click();
  await link("Jobs").click();
  await link("New job").click();
  expect(await description.inputValue()).toBe("");

  // The draft remembers the revision that it was made on.
  await client.putJob(yearly("report", { topic: "theirs" }));
  await link("Cancel").click();
  await link("report").click();
  await link("Edit").click();
  await see(page, "This job was changed elsewhere");
  await button(page, "Discard them").click();
  expect([await description.inputValue(), await page.getByLabel("Topic").inputValue()]).toEqual(["", "theirs"]);

  for (const [text, leave] of [
    [
      "dropped",
      () =>
        link("Cancel")
          .click()
          .then(() => button(page, "Discard").click()),
    ],
    ["saved", () => button(page, "Save changes").click()],
  ]) {
    await description.fill(text);
    await leave();
    await link("Edit").click();
    expect(await description.inputValue()).toBe(text === "saved" ? text : "");
    expect(await page.getByText(RESTORED).count()).toBe(0);
  }
  expect(asked).toEqual(Array(3).fill(expect.stringContaining("Leave without saving?")));
});
