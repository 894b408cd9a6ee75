import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { createClient as createServiceClient } from "@connectrpc/connect";
import { expect, onTestFinished, test } from "vitest";
import { FireService, JobService, SchedulerService } from "../../client/index.js";
import { silentLogger } from "../../core/logger.js";
import { Monitor } from "../../host/monitor.js";
import { probe, samplesOf } from "../support/probes.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { transportTo } from "../support/stand-in-listener.js";
import { deadAddress, startTocsin, tempFile, tocsin } from "./command.js";

const ANY_PORT = "127.0.0.1:0";

async function start(...flags) {
  const sidecar = await startSidecar({ flags: ["--probe-listen", ANY_PORT, ...flags] });
  const probes = (await sidecar.logged(({ msg }) => msg === "serving probes")).url;
  return { ...sidecar, probes, scrape: async () => samplesOf((await probe(`${probes}/metrics`))[1]) };
}

const calls = (service, method, code) => `tocsin_rpcs_total{service="${service}",method="${method}",code="${code}"}`;

test("the probe listener serves its three paths and nothing else", async () => {
  const { probes, url } = await start();
  expect(await probe(`${probes}/healthz`)).toEqual([200, "alive"]);
  expect(await probe(`${probes}/readyz?verbose`)).toEqual([200, "ready"]);
  expect(await probe(`${probes}/readyz`, { method: "HEAD" })).toEqual([200, ""]);
  expect((await fetch(`${probes}/metrics`)).headers.get("content-type")).toContain("text/plain; version=0.0.4");
  expect((await probe(`${probes}/metrics`, { method: "POST" }))[0]).toBe(405);
  expect((await probe(`${probes}/tocsin.v1.SchedulerService/GetStatus`, { method: "POST" }))[0]).toBe(404);
  expect((await probe(`${url}/metrics`))[0]).toBe(404);
});

test("calls are counted by their code in every protocol, and syncs are timed", async () => {
  const { url, scrape } = await start();
  for (const protocol of ["grpc", "grpc-web", "connect"]) {
    const clientOf = (service) => createServiceClient(service, transportTo(url, protocol, "2"));
    await clientOf(SchedulerService).arm({ bundles: [{ source: protocol, claims: [{ id: "c", ttlSeconds: 999 }] }] });
    await expect(clientOf(JobService).getJob({ id: "none" })).rejects.toThrow("not_found");
    const stream = clientOf(FireService).subscribe({ maxInFlight: -1 })[Symbol.asyncIterator]();
    await expect(stream.next()).rejects.toThrow("invalid_argument");
  }
  await probe(`${url}/made/up`, { method: "POST" });
  const samples = await scrape();
  expect(samples).toMatchObject({
    [calls("tocsin.v1.SchedulerService", "Arm", "ok")]: 3,
    [calls("tocsin.v1.JobService", "GetJob", "not_found")]: 3,
    [calls("tocsin.v1.FireService", "Subscribe", "invalid_argument")]: 3,
    [calls("unknown", "unknown", "unimplemented")]: 1,
    tocsin_store_sync_seconds_count: 3,
    tocsin_pending_deadlines: 3,
  });
  expect(samples.tocsin_store_sync_seconds_sum).toBeGreaterThan(0);
});

test("with tokens, probes need none and refused calls are counted", async () => {
  const { address, probes, scrape } = await start("--token-file", tempFile("token", "t".repeat(40)));
  const refused = await tocsin(["health", "--address", address]);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("--probe-listen") });
  expect(await tocsin(["health"], { env: { TOCSIN_PROBE_LISTEN: probes } })).toMatchObject({ code: 0 });
  expect(await scrape()).toMatchObject({ [calls("grpc.health.v1.Health", "Check", "unauthenticated")]: 1 });
});

test("a server that is slow to start is alive, and ready once it listens", async () => {
  const jobs = join(scratch(), "jobs.yaml");
  execFileSync("mkfifo", [jobs]);
  const flags = ["--listen", ANY_PORT, "--store", "memory", "--probe-listen", ANY_PORT, "--jobs", jobs];
  const { printed } = startTocsin(["serve", ...flags]);
  const { url } = JSON.parse(await printed("stderr", /serving probes/));
  const health = (...more) => tocsin(["health", "--probe-listen", url, "--timeout", "30s", ...more]);
  expect(await health("--live")).toMatchObject({ code: 0, stdout: "alive\n" });
  expect(await health()).toMatchObject({ code: 1, stderr: "error: not ready: starting\n" });
  expect(samplesOf((await probe(`${url}/metrics`))[1])).toMatchObject({ tocsin_ready: 0 });
  await writeFile(jobs, "jobs: {a: {every: 1h}}");
  await printed("stderr", /"listening"/);
  expect(await health()).toMatchObject({ code: 0, stdout: "ready\n" });
});

test("a server that waits for its last acks is alive but not ready", async () => {
  const { url, probes, stop, logged } = await start();
  const clientOf = (service) => createServiceClient(service, transportTo(url, "connect", "1.1"));
  await clientOf(SchedulerService).arm({ bundles: [{ source: "s", claims: [{ id: "c", ttlSeconds: 0 }] }] });
  const stream = clientOf(FireService).subscribe({})[Symbol.asyncIterator]();
  while ((await stream.next()).value.fires.length === 0);
  const stopped = stop("SIGTERM");
  await logged(({ msg }) => msg === "stopping");
  const answers = await Promise.all([probe(`${probes}/readyz`), probe(`${probes}/healthz`)]);
  expect(answers).toEqual([
    [503, "stopping"],
    [200, "alive"],
  ]);
  expect(await stopped).toBe(0);
});

test("readiness follows whether the store can write", async () => {
  const monitor = new Monitor();
  const { url } = await new Promise((info) => monitor.listen(ANY_PORT, { ...silentLogger, info }));
  onTestFinished(() => monitor.close());
  const store = { writable: false };
  monitor.markServing({ transactor: { store } });
  expect(await probe(`${url}/readyz`)).toEqual([503, "the store cannot write"]);
  expect(await probe(`${url}/healthz`)).toEqual([200, "alive"]);
  store.writable = true;
  expect(await probe(`${url}/readyz`)).toEqual([200, "ready"]);
});

test("a start that fails ends the process, though the probe listener was open", async () => {
  const flags = ["--listen", ANY_PORT, "--probe-listen", ANY_PORT, "--store", tempFile("a-file", "")];
  expect(await tocsin(["serve", ...flags])).toMatchObject({ code: 1, stderr: expect.stringContaining("directory") });
});

test("health asks the API when no probe listener is named, or an address is typed", async () => {
  const { address } = await startSidecar({ listen: `unix:${join(scratch(), "api.sock")}` });
  const env = { TOCSIN_PROBE_LISTEN: deadAddress() };
  expect(await tocsin(["health", "--address", address], { env })).toMatchObject({ code: 0, stdout: "ready\n" });
  const mixedUp = await tocsin(["health", "--probe-listen", address]);
  expect(mixedUp).toMatchObject({ code: 1, stderr: expect.stringContaining("gave no health status") });
});

test("health exits with 3 when nothing listens, or nothing answers in time", async () => {
  expect(await tocsin(["health", "--address", deadAddress()])).toMatchObject({ code: 3 });
  const mute = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
  onTestFinished(() => mute.close());
  await once(mute, "listening");
  const late = await tocsin(["health", "--probe-listen", `0.0.0.0:${mute.address().port}`, "--timeout", "100ms"]);
  expect(late).toMatchObject({ code: 3, stderr: expect.stringMatching(/127\.0\.0\.1.*waited/) });
});
