import { once } from "node:events";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { toJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished, test, vi } from "vitest";
import { createClient } from "../../client/index.js";
import { FireState } from "../../gen/tocsin/v1/fire_pb.js";
import { MUTUAL_TLS_FLAGS, pemPath } from "../support/secrets.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { startTocsin, tempFile, tocsin, tocsinJson } from "./command.js";

const OPEN = "--allow-unauthenticated";
/** It notes each start, and runs until the file `go` exists. */
const SLOW = "echo x >> starts; echo begun; until [ -e go ]; do sleep 0.02; done; echo ended";
const job = (command) => ({ at: "2099-01-01T00:00:00Z", command });
const jobsFile = (jobs) => tempFile("jobs.json", JSON.stringify({ jobs }));
const beside = (path, name) => join(path, "..", name);

function clientOf(address) {
  const client = createClient({ address });
  onTestFinished(() => client.close());
  const start = async (id) => (await client.jobs.runJob({ id })).fire.id;
  const result = (fireId) =>
    vi.waitFor(async () => {
      const { fire } = await client.fires.getFire({ fireId });
      expect(fire.state).toBe(FireState.DONE);
      return toJson(ValueSchema, fire.result).output;
    }, 30_000);
  const ids = async () => (await client.jobs.listJobs({})).jobs.map(({ id }) => id);
  return { client, start, result, ids };
}

function reload(sidecar, path, text) {
  const seen = new Set(sidecar.log);
  writeFileSync(path, typeof text === "string" ? text : JSON.stringify({ jobs: text }));
  process.kill(sidecar.pid, "SIGHUP");
  return sidecar.logged((record) => !seen.has(record) && record.msg.includes("reloaded"));
}

test("a reload refuses a mistake, deletes a job that left, and leaves a running command alone", async () => {
  const path = jobsFile({ slow: job(SLOW), edited: job("echo old"), gone: job("true") });
  const sidecar = await startSidecar({ store: "memory", flags: [OPEN, "--jobs", path] });
  const { client, start, result, ids } = clientOf(sidecar.address);
  await client.putJob({ id: "other", schedule: { every: { interval: "1d" } } });
  const slow = await start("slow");
  expect(await sidecar.logged(({ line }) => line === "begun")).toMatchObject({ target: "slow", fire: slow });

  const refused = await reload(sidecar, path, "jobs:\n  edited: {every: 1ms, command: echo new}\n");
  expect(refused.problem).toMatch(/jobs.json:2: job "edited": every/);
  expect(await result(await start("edited"))).toBe("old\n");

  await reload(sidecar, path, { slow: job("echo replaced"), edited: job("echo new") });
  expect(await ids()).toEqual(["edited", "other", "slow"]);
  expect(await result(await start("edited"))).toBe("new\n");
  await reload(sidecar, path, {});
  writeFileSync(beside(path, "go"), "");
  expect(await result(slow)).toBe("begun\nended\n");
  expect(readFileSync(beside(path, "starts"), "utf8")).toBe("x\n");
});

test("a reload renames a job with its waiting fires, and logs what a removed job loses", async () => {
  const path = jobsFile({ old: job(SLOW), gone: { ...job("true"), startPaused: true } });
  const sidecar = await startSidecar({ store: "memory", flags: [OPEN, "--jobs", path] });
  const { start, result, ids } = clientOf(sidecar.address);
  const fires = [await start("old"), await start("old"), await start("old")];
  await sidecar.logged(({ line }) => line === "begun");
  await reload(sidecar, path, { new: { ...job(SLOW), renamedFrom: "old" } });
  writeFileSync(beside(path, "go"), "");
  for (const fire of fires) expect(await result(fire)).toBe("begun\nended\n");
  expect([await ids(), readFileSync(beside(path, "starts"), "utf8")]).toEqual([["new"], "x\nx\nx\n"]);
  expect(sidecar.log.filter(({ msg }) => msg.includes("deleted"))).toMatchObject([
    { job: "gone", dropped: "a pause" },
    { job: "gone" },
  ]);
});

test("a stop waits for a command, and --prune deletes a job that left meanwhile", async () => {
  const path = jobsFile({ slow: job(SLOW) });
  const first = await startSidecar({ flags: [OPEN, "--jobs", path] });
  const slow = await clientOf(first.address).start("slow");
  await first.logged(({ line }) => line === "begun");
  const stopped = first.stop("SIGTERM");
  await first.logged(({ msg }) => msg === "stopping");
  writeFileSync(beside(path, "go"), "");
  expect(await stopped).toBe(0);

  const second = await startSidecar({ store: first.store, flags: ["--jobs", jobsFile({}), "--prune"] });
  const { result, ids } = clientOf(second.address);
  expect(await result(slow)).toBe("begun\nended\n");
  expect(await ids()).toEqual([]);
});

test("an open sidecar does not take up targets at a reload", async () => {
  const path = jobsFile({});
  const sidecar = await startSidecar({ store: "memory", flags: ["--jobs", path] });
  expect((await reload(sidecar, path, { a: job("true") })).problem).toContain("restart");
  expect(await clientOf(sidecar.address).ids()).toEqual([]);
});

test("a sidecar with targets makes a token, which its owner's commands send to it alone", async () => {
  const env = { XDG_STATE_HOME: scratch() };
  const flags = ["--jobs", jobsFile({ a: job("echo hello") })];
  const sidecar = await startSidecar({ store: "memory", flags, env });
  const { tokenFile } = await sidecar.logged((record) => record.tokenFile);
  const token = readFileSync(tokenFile, "utf8").split("\n")[1];
  const run = (args, address) => tocsin([...args, "--address", address], { env });
  expect(statSync(tokenFile).mode & 0o777).toBe(0o600);
  await expect(clientOf(sidecar.address).ids()).rejects.toThrow("needs a token");
  const put = ["job", "put", "b", "--every", "1d", "--target", "a", "--address", `localhost:${sidecar.port}`];
  expect((await tocsinJson(put, { env })).job.topic).toBe("target:a");
  expect((await run(["health"], sidecar.address)).stdout).toBe("ready\n");
  expect((await run(["console"], sidecar.address)).stdout).toBe(`${sidecar.url}/#token=${token}\n`);
  expect(JSON.stringify(sidecar.log)).not.toContain(token);

  const sent = [];
  async function askStranger(port) {
    const server = createServer((request, response) => {
      sent.push(request.headers.authorization);
      response.end('"SERVING"');
    });
    await once(server.listen(port, "127.0.0.1"), "listening");
    await run(["health"], `127.0.0.1:${server.address().port}`);
    await once(server.close(), "close");
  }
  await askStranger(0);
  await sidecar.stop();
  await askStranger(sidecar.port);
  expect(sent).toEqual([undefined, undefined]);
});

test("work runs commands only while its sidecar is guarded, follows its token, reloads and drains", async () => {
  const env = { XDG_STATE_HOME: scratch() };
  const listen = `unix:${join(scratch(), "t.sock")}`;
  const path = jobsFile({ a: job("echo old") });
  const guarded = { listen, env, flags: ["--jobs", jobsFile({ own: job("true") })] };
  const call = (...args) => tocsin([...args, "--address", listen], { env });
  const worker = startTocsin(["work", path, "--address", listen], { env });
  await worker.printed("stderr", /a call to the sidecar failed/);
  const first = await startSidecar(guarded);
  await call("job", "apply", path);
  await worker.printed("stderr", /"subscribed"/);
  const { tokenFile } = await first.logged((record) => record.tokenFile);
  await first.stop("SIGTERM");
  expect(existsSync(tokenFile)).toBe(false);

  const open = await startSidecar({ listen, store: first.store });
  const { client, start } = clientOf(listen);
  const fireId = await start("a");
  await worker.printed("stderr", /takes calls from anyone/);
  expect(await call("work", path)).toMatchObject({ code: 2, stderr: expect.stringContaining(OPEN) });
  expect((await client.fires.getFire({ fireId })).fire).toMatchObject({ state: FireState.WAITING, attempt: 0 });
  await open.stop("SIGTERM");

  writeFileSync(path, JSON.stringify({ jobs: { a: job(SLOW) } }));
  worker.child.kill("SIGHUP");
  await worker.printed("stderr", /"reloaded"/);
  await startSidecar({ ...guarded, store: first.store });
  await worker.printed("stderr", /"begun"/);
  worker.child.kill("SIGTERM");
  await worker.printed("stderr", /"stopping"/);
  writeFileSync(beside(path, "go"), "");
  expect((await worker.ended).code).toBe(0);
  expect((await call("fires", fireId, "--json")).stdout).toContain("FIRE_STATE_DONE");
});

test.each([
  [
    "client certificates",
    MUTUAL_TLS_FLAGS,
    [
      "--tls-ca",
      pemPath("ca.crt"),
      "--tls-client-cert",
      pemPath("client.crt"),
      "--tls-client-key",
      pemPath("client.key"),
    ],
  ],
  ["consent", [], [OPEN]],
])("work is content with %s", async (_, flags, workFlags) => {
  const { url } = await startSidecar({ store: "memory", flags });
  const worker = startTocsin(["work", jobsFile({ a: job("true") }), "--address", url, ...workFlags]);
  expect(await worker.printed("stderr", /\n/)).toContain('"subscribed"');
});
