import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseJobsFile } from "../../../cli/jobs-file/jobs-file.js";
import { loadJobSet } from "../../../cli/jobs-file/source.js";
import { silentLogger } from "../../../core/logger.js";
import { FireSchema } from "../../../gen/tocsin/v1/fire_pb.js";
import { tempFile } from "../command.js";

const URL = "http://127.0.0.1:1/hook";
const indented = (lines) => lines.map((line) => `    ${line}\n`).join("");
const target = (...lines) => `targets:\n  t:\n${indented(lines)}`;
const job = (...lines) => `jobs:\n  a:\n${indented(["every: 1h", ...lines])}`;
const load = (text) => loadJobSet({ path: tempFile("jobs.yaml", text) }, silentLogger);

async function outputOf({ handler }) {
  const fire = create(FireSchema, { id: "f", scheduledAt: timestampNow() });
  return (await handler(fire, { signal: new AbortController().signal })).output;
}

test("a job names a target or has its own, and only the topic is in the job", async () => {
  const named = `${target(`http: ${URL}`, "concurrency: 3")}jobs:\n  a: {every: 1h, target: t}\n`;
  const { jobs, targets } = await load(`${named}  b: {every: 1h, command: [echo, hidden]}\n`);
  expect(jobs.map(({ topic }) => topic)).toEqual(["target:t", "target:b"]);
  expect(jobs[1]).toEqual(parseJobsFile("jobs: {b: {every: 1h, topic: 'target:b'}}", "").jobs[0]);
  expect(targets).toMatchObject([
    { name: "t", kind: "http", concurrency: 3, isInline: false, needsGuard: false },
    { name: "b", kind: "command", concurrency: 10, isInline: true, needsGuard: true },
  ]);
});

test("paths start at the file, values stay as written, and a secret reaches only its own target", async () => {
  vi.stubEnv("SHOP_KEY", "from-variable");
  onTestFinished(() => void vi.unstubAllEnvs());
  const path = tempFile(
    "jobs.yaml",
    `targets:
  own: {command: 'echo $A $B $C; pwd -P; cat', cwd: sub, stdin: 007, env: {A: {file: key}, B: {env: SHOP_KEY}, C: 1.10}}
  other: {command: 'echo "[$SHOP_KEY]"; cat key'}`,
  );
  const folder = realpathSync(join(path, ".."));
  mkdirSync(join(folder, "sub"));
  writeFileSync(join(folder, "key"), "from-file\r\n");
  const [own, other] = (await loadJobSet({ path }, silentLogger)).targets;
  expect(await outputOf(own)).toBe(`from-file from-variable 1.10\n${folder}/sub\n007`);
  expect(await outputOf(other)).toMatch(/^\[]\nfrom-file/);
});

test("a file with no section for jobs cannot prune", async () => {
  const path = tempFile("jobs.yaml", target(`http: ${URL}`));
  await expect(loadJobSet({ path, prunePrefix: "" }, silentLogger)).rejects.toThrow(/jobs\.yaml:1: .*jobs/);
});

test("a key in a URL needs a guarded sidecar", async () => {
  expect((await load(target(`http: ${URL}?token=hush`))).targets).toMatchObject([{ needsGuard: true }]);
});

test("the jobs are read without the secrets, and a file of targets is not a list of no jobs", () => {
  const targets = target(`http: {url: "${URL}", secretFile: absent}`);
  expect(parseJobsFile(targets + job("target: t"), "jobs.yaml").jobs).toHaveLength(1);
  expect(parseJobsFile(targets, "jobs.yaml").requireJobs).toThrow(/:1: has no jobs/);
});

test.each([
  ["targets: [a]\njobs: []", /:1: targets: is not a map/],
  [target("timeout: 5s"), /:2: target "t": does nothing/],
  [target("comand: ls"), /:3: target "t": "comand" is not a field; did you mean command/],
  [target("command: ls", `http: ${URL}`), /:4: target "t": http: stands beside command/],
  [target(`http: ${URL}`, "cwd: /"), /:4: target "t": cwd: goes with command/],
  [target("command: []"), /:3: target "t": command: is empty/],
  [target("command: [ls]", "shell: bash"), /:4: target "t": shell: goes with a line/],
  [target("command: ls", "cwd: absent"), /:4: target "t": cwd: .*absent/],
  [target("command: ls", "timeout: 5"), /:4: target "t": timeout: "5" has no unit/],
  [target("command: ls", "concurrency: 0"), /:4: target "t": concurrency: /],
  [target("command: ls", "env: [A=1]"), /:4: target "t": env: is not a map/],
  [target("command: ls", "env:", "  A: {env: NOT_SET_ANYWHERE}"), /:5: target "t": env.A: its variable is unset/],
  [target("http:", "  method: PUT"), /:3: target "t": http: has no url/],
  [target("http:", "  method: PUT", "  url: example"), /:5: target "t": url: /],
  [target("http:", `  url: ${URL}`, "  secret: abc"), /:5: .*use secretFile or secretEnv/],
  [target("http:", `  url: ${URL}`, "  secretFile: absent"), /:5: target "t": secretFile: cannot be read/],
  [job("command: ls", "topic: x"), /:5: job "a": topic: stands beside command/],
  [job("stdin: x"), /:4: job "a": stdin: goes with command/],
  [job("http: ftp://127.0.0.1/"), /:4: job "a": url: /],
  [target("command: ls") + job("target: u"), /:7: job "a": target: "u" is not in this file/],
  [`targets: {a: {command: ls}}\n${job("command: ls")}`, /:3: job "a": its target would share a name/],
])("mistake %# is refused with its line", async (text, message) => {
  await expect(load(text)).rejects.toThrow(message);
});
