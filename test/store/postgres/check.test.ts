import { expect, it } from "vitest";
import { checkPostgresStore } from "../../../server/store/postgres/check.js";
import { freshSchema } from "../../support/stores.js";
import { Model } from "../model.js";
import { deadline, fire, fireId, insert, job, jobFire } from "../records.js";
import { open } from "./rig.js";

async function usedSchema() {
  const schema = freshSchema();
  const store = await open(schema.url);
  const report = job({ id: "report", unfinishedFires: 1 });
  await insert(store, {
    deadlines: [deadline({ claimId: "a" }), deadline({ claimId: "b" })],
    jobs: [report],
    fires: [fire(fireId(1)), jobFire(fireId(2), {}, { id: report.id, incarnation: report.incarnation })],
  });
  return { ...schema, store, check: () => checkPostgresStore(schema.url, "--store") };
}

it("finds the columns, counts and indexes right after random changes", async () => {
  const { url } = freshSchema();
  const store = await open(url);
  const model = new Model(5);
  for (let change = 0; change < 40; change++) await model.change(store);
  const { problems, records } = await checkPostgresStore(url, "--store");
  // The model's jobs have counts of its own invention.
  expect(problems.filter((problem) => !problem.includes("unfinished fires of job"))).toEqual([]);
  expect(records).toMatchObject({ fires: model.all("fires").length, marks: model.all("marks").length });
});

it.each([
  ["UPDATE deadlines SET due_at_ms = 7 WHERE claim_id = 'a'", /deadlines.*has due_at_ms "7", but its record says/],
  ["UPDATE live_fires SET offerable = false", /live_fires.*has offerable "false"/],
  ["UPDATE jobs SET record = '[1,'", /jobs.*"report".*cannot be read/],
  ["DELETE FROM deadlines WHERE claim_id = 'a'", /the count of deadlines is 2, but the store holds 1/],
  ["DELETE FROM live_fires WHERE job_id IS NOT NULL", /unfinished fires of job "report" is 1, but the store holds 0/],
  ["DELETE FROM counts WHERE name = 'waiting'", /waiting fires of topic .* is 0/],
  ["DELETE FROM counts WHERE name = 'waiting' AND topic = ''", /all waiting fires is 0/],
  ["DROP INDEX deadlines_due", /the index deadlines_due is missing/],
])("notices %s, and leaves it so", async (statement, problem) => {
  const { sql, check } = await usedSchema();
  expect((await check()).problems).toEqual([]);
  await sql(statement);
  const report = await check();
  expect(report.problems.join("\n")).toMatch(problem);
  expect(await check()).toEqual(report);
});

it("notices a row that an index lacks, and names a remedy that works", async () => {
  const { sql, store, check, schema } = await usedSchema();
  const maintainIndex = (on: boolean) =>
    sql(`UPDATE pg_index SET indisready = ${on}, indisvalid = ${on} WHERE indexrelid = 'deadlines_due'::regclass`);
  await maintainIndex(false);
  await insert(store, { deadlines: [deadline({ claimId: "hidden" })] });
  await maintainIndex(true);
  expect(await check()).toMatchObject({
    problems: ["the index deadlines_due does not match deadlines: it finds 2 of 3 rows"],
    remedies: [expect.stringContaining("REINDEX SCHEMA")],
  });
  await sql(`REINDEX INDEX ${schema}.deadlines_due`);
  expect((await check()).problems).toEqual([]);
});
