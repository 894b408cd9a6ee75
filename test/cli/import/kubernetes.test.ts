import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { cronJobsAsJobsFile } from "../../../cli/import/kubernetes.js";
import { parseJobsFile } from "../../../cli/jobs-file/jobs-file.js";

function cronJob({ name = "report", spec = {}, job = {}, pod = {}, container = {} } = {}) {
  const template = { spec: { containers: [{ name: "main", command: ["run"], ...container }], ...pod } };
  const jobTemplate = { spec: { template, ...job } };
  return { kind: "CronJob", metadata: { name }, spec: { schedule: "0 3 * * *", jobTemplate, ...spec } };
}

function imported(...documents: unknown[]) {
  const source = documents.map((document) => stringify(document)).join("---\n");
  const { text, notes } = cronJobsAsJobsFile(source, "k.yaml", 1000);
  const noted = notes.map((note) => source.split("\n")[Number(note.split(":")[1]) - 1]?.trim());
  return { noted, jobs: parse(text).jobs, ids: parseJobsFile(text, "jobs.yaml").jobs.map(({ id }) => id) };
}

test("a CronJob's settings become the job's", () => {
  const spec = { timeZone: "Asia/Tokyo", concurrencyPolicy: "Forbid", startingDeadlineSeconds: 200, suspend: true };
  const env = [
    { name: "A", value: "1" },
    { name: "B", value: "$(A)$(C)" },
    { name: "C", value: "no" },
  ];
  const container = { args: ["$(B)", "$$(A)", "$(date) $$", "a\n b\n"], env, workingDir: "/app" };
  const { jobs, noted } = imported(cronJob({ spec, container, job: { backoffLimit: 0, activeDeadlineSeconds: 60 } }));
  expect(noted).toEqual([]);
  expect(jobs.report).toEqual({
    cron: "0 3 * * *",
    timezone: "Asia/Tokyo",
    overlap: "skip",
    lateAfter: "200s",
    startPaused: true,
    timeout: "60s",
    maxAttempts: 1,
    command: ["run", "1$(C)", "$(A)", "$(date) $", "a\n b\n"],
    stdin: "",
    cwd: "/app",
    env: { A: "1", B: "1$(C)", C: "no" },
  });
});

test("Kubernetes' defaults are written out", () => {
  expect(imported(cronJob()).jobs.report).toMatchObject({
    timezone: "UTC",
    overlap: "allow",
    maxAttempts: 7,
    firstRetryDelay: "10s",
  });
});

test.each([
  ["0 0 */1 * 1", { cron: "0 0 * * 1" }],
  ["0 ? 1 * 2,*", { cron: "0 * 1 * *" }],
  ["0 0 */2 * 1", { cron: "0 0 */2 * 1" }],
  ["CRON_TZ=Europe/Paris @daily", { cron: "@daily", timezone: "Europe/Paris" }],
  ["@every 1h30m", { every: "1h30m" }],
])("the schedule %j keeps its meaning", (schedule, fields) => {
  const { report } = imported(cronJob({ spec: { schedule } })).jobs;
  expect(report).toMatchObject(fields);
  expect(report.dialect).toBeUndefined();
});

test("documents and Lists are read, and each note has its line in the whole file", () => {
  const env = [{ name: "KEY", valueFrom: { secretKeyRef: { name: "keys" } } }];
  const noisy = cronJob({
    name: "b",
    spec: { concurrencyPolicy: "Replace" },
    pod: { volumes: [{ name: "v" }] },
    container: { image: "app:1", env },
  });
  const { ids, noted } = imported(cronJob({ name: "a" }), null, { kind: "Secret" }, { kind: "List", items: [noisy] });
  expect(ids).toEqual(["a", "b"]);
  expect(noted).toEqual(["kind: Secret", "image: app:1", "valueFrom:", "volumes:", "concurrencyPolicy: Replace"]);
});

test.each([
  { container: { command: undefined, args: ["--all"] } },
  { container: { args: ["$(KEY)"], env: [{ name: "KEY", valueFrom: {} }] } },
  { container: { args: ["$(KEY)"], envFrom: [{ secretRef: {} }] } },
  { pod: { initContainers: [{ name: "first" }] } },
  { pod: { securityContext: { runAsUser: 0 } } },
  { spec: { schedule: "0 0 31 2 *" } },
])("a job that would run wrongly is left out, with a note: %j", (parts) => {
  const { ids, noted } = imported(cronJob(parts));
  expect(ids).toEqual([]);
  expect(noted).not.toEqual([]);
});

test("a mistake names its line", () => {
  expect(() => imported({ kind: "Secret" }, cronJob({ spec: { schedule: "61 * * * *" } }))).toThrow(
    "k.yaml:7: the schedule",
  );
  expect(() => imported(cronJob(), cronJob())).toThrow("a second CronJob");
  expect(() => imported({ kind: "Secret" })).toThrow("has no CronJob");
  expect(() => cronJobsAsJobsFile("kind: Secret\n---\na: [\n", "k.yaml", 0)).toThrow(/^k.yaml:[34]: is not valid YAML/);
});

test("six fields are a mistake, as they are to Kubernetes", () => {
  expect(() => imported(cronJob({ spec: { schedule: "0 0 9 ? * 6" } }))).toThrow("neither five fields nor a macro");
});
