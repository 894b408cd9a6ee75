import { truncateSync } from "node:fs";
import { expect, test } from "vitest";
import { scratch, startSidecar } from "../support/sidecar.js";
import { deadAddress, tempFile, tocsin, tocsinJson } from "./command.js";

const MIB = 1024 * 1024;
const expiresAt = "2090-01-01T00:00:00Z";
const bundle = (source, claims = [{ id: "scan", expiresAt }]) => JSON.stringify({ source, claims }, null, 2);

async function connected() {
  return { env: { TOCSIN_ADDRESS: (await startSidecar()).address } };
}

test("arms files and standard input on a topic, whatever their line ends and byte-order mark", async () => {
  const options = await connected();
  const windows = tempFile("windows.json", `\uFEFF${bundle("a").replaceAll("\n", "\r\n")}`);
  const first = await tocsinJson(["arm", windows, "-", "--topic", "audits"], { ...options, input: bundle("b") });
  expect(first.armed).toMatchObject(["a", "b"].map((source) => ({ source, fireAt: expiresAt, topic: "audits" })));
  const again = await tocsinJson(["arm", tempFile("clean.json", bundle("a"))], options);
  expect(again).toMatchObject({ armedCount: 0, unchangedCount: 1 });
});

test("keeps a deadline's topic unless given one, and says what it moved or removed", async () => {
  const options = await connected();
  const arm = async (input, ...flags) => (await tocsin(["arm", "-", ...flags], { ...options, input })).stdout;
  await arm(bundle("ci"), "--topic", "trials");
  expect(await arm(bundle("ci"))).toBe("0 armed, 1 unchanged, 0 skipped\n");
  expect(await arm(bundle("ci"), "--topic", "deadlines")).toBe(
    "0 armed, 0 unchanged, 0 skipped, 1 moved from another topic\n",
  );
  expect(await arm(bundle("ci", [{ id: "scan" }]))).toMatch(/1 skipped, 1 pending deadline removed\n$/);
});

test("shows a claim's payload in deadlines and fires, and withdraws its fire", async () => {
  const options = await connected();
  const input = bundle("trials", [{ id: "u1", expiresAt: "2020-01-01T00:00:00Z", payload: { plan: "pro" } }]);
  expect((await tocsin(["arm", "-"], { ...options, input })).stdout).toMatch(/PAYLOAD\n.* u1 +\{"plan":"pro"\}/);
  await tocsin(["tick"], options);
  expect((await tocsin(["cancel", "trials", "--withdraw"], options)).stdout).toBe(
    "0 deadlines cancelled, 1 fire withdrawn\n",
  );
  expect((await tocsin(["fires"], options)).stdout).toMatch(/skipped .* withdrawn +\{"plan":"pro"\}/);
});

test("shows what it armed, and why it skipped the rest", async () => {
  const claims = [{ id: "scan", expiresAt }, { id: "timeless" }, { id: "typo", expiresAt: "2090-02-30T00:00:00Z" }];
  const { code, stdout, stderr } = await tocsin(["arm", "-"], { ...(await connected()), input: bundle("ci", claims) });
  expect(stdout).toMatch(/^2090-01-01T00:00:00Z +deadlines +ci +scan$/m);
  expect(stdout).toMatch(/^ci +timeless +\S/m);
  expect(stdout).toMatch(/^ci +typo +.*2090-02-30/m);
  expect(stdout).toMatch(/1 armed, 0 unchanged, 2 skipped\n$/);
  expect(stderr).toMatch(/^warning: 1 invalid claim skipped/);
  expect(code).toBe(0);
});

test.each([
  ["the command", "{"],
  ["the server", bundle("s".repeat(2000))],
])("a file that %s refuses is named, and the good one beside it is not armed", async (_, content) => {
  const options = await connected();
  const bad = tempFile("bad.json", content);
  const { code, stderr } = await tocsin(["arm", tempFile("good.json", bundle("good")), bad], options);
  expect(stderr).toContain(`error: ${bad}: `);
  expect(code).toBe(2);
  expect((await tocsinJson(["deadlines"], options)).deadlines).toEqual([]);
});

function sparseFile(bytes) {
  const path = tempFile("huge.json", "");
  truncateSync(path, bytes);
  return path;
}

test.each([
  ["no such file", () => `${scratch()}/missing.json`],
  ["directory", scratch],
  ["is empty", () => tempFile("empty.json", "\n")],
  ["not UTF-8", () => tempFile("wide.json", Buffer.from(`\uFEFF${bundle("a")}`, "utf16le"))],
  ["TrustBundle", () => tempFile("package.json", '{"name": "app"}')],
  ["limit of 16 MiB", () => sparseFile(16 * MIB + 1)],
])("says %j of a bad file before it looks for a server", async (cause, makeFile) => {
  const path = makeFile();
  const { code, stderr } = await tocsin(["arm", path, "--address", deadAddress()]);
  expect(stderr).toContain(`error: ${path}: `);
  expect(stderr).toContain(cause);
  expect([code, stderr.split("\n").length]).toEqual([2, 2]);
});

test("the size limit also holds for standard input, and for the files together", async () => {
  const env = { TOCSIN_ADDRESS: deadAddress() };
  const piped = await tocsin(["arm", "-"], { env, input: " ".repeat(17 * MIB) });
  expect(piped).toMatchObject({ code: 2, stderr: expect.stringMatching(/standard input: .*16 MiB/) });
  const files = ["a", "b"].map((name) => tempFile(`${name}.json`, bundle(name) + " ".repeat(9 * MIB)));
  const together = await tocsin(["arm", ...files], { env });
  expect(together).toMatchObject({ code: 2, stderr: expect.stringMatching(/b\.json: .*16 MiB together/) });
});

test("control characters are escaped in a table, and survive in JSON", async () => {
  const options = await connected();
  const id = "a\u001b[2J\nb\u009b\u202e";
  const table = await tocsin(["arm", "-"], { ...options, input: bundle("ci", [{ id, expiresAt }]) });
  expect(table.stdout).toContain("a\\u001b[2J\\u000ab\\u009b\\u202e");
  const { stdout } = await tocsin(["deadlines", "--json"], options);
  expect(stdout).toMatch(/^[ -~]+\n$/);
  expect(JSON.parse(stdout).deadlines[0].claimId).toBe(id);
});
