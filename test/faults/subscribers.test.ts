import { spawn } from "node:child_process";
import { once } from "node:events";
import { readlinkSync } from "node:fs";
import { createConnection } from "node:net";
import { fileURLToPath } from "node:url";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { expect, onTestFinished, test } from "vitest";
import { createClient, FireState } from "../../client/index.js";
import { startSidecar } from "../support/sidecar.js";
import { Ledger } from "./ledger.js";
import { claimsAt } from "./load.js";
import { capped, connect, descriptorsOf, peakRssMib, times, until } from "./rig.js";

test("a frozen subscriber's fires go to a healthy one, and nothing piles up for it", async () => {
  const sidecar = await startSidecar({ env: capped(128) });
  const client = connect(sidecar.address);
  const script = fileURLToPath(new URL("subscriber.mjs", import.meta.url));
  const frozen = spawn(process.execPath, [script, sidecar.address], { stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => frozen.kill("SIGKILL"));
  await once(frozen.stdout, "data");
  frozen.kill("SIGSTOP");

  const ledger = new Ledger();
  await ledger.arm(client, "held", claimsAt(Date.now(), 100));
  await until(async () => (await client.fires.listFires({ state: FireState.DELIVERED })).fires.length > 0);
  client.subscribe((fire) => ledger.receive(fire), { maxInFlight: 50 });
  // Twice the heap passes through, while the frozen process still holds a subscription and a watcher's stream.
  await ledger.putJob(client, { id: "large", atMs: Date.now(), payload: "x".repeat(65_000) });
  for (let round = 0; round < 80; round++) {
    await Promise.all(times(50, () => ledger.runJob(client, "large", "", (call) => call())));
  }
  await until(() => ledger.isSettled(client));
  expect(peakRssMib(sidecar.pid)).toBeLessThan(512);
  expect((await ledger.check(client)).redelivered).toBeGreaterThan(0);
});

function socketCount(pid) {
  return descriptorsOf(pid).filter((path) => {
    try {
      return readlinkSync(path).startsWith("socket:");
    } catch (error) {
      if (error.code !== "ENOENT") throw error;
      return false;
    }
  }).length;
}

test("a thousand subscribers come and go, and leave nothing behind", async () => {
  const sidecar = await startSidecar({ env: capped(128) });
  const client = connect(sidecar.address);
  const subscribers = async () => (await client.scheduler.getStatus({})).subscribers;
  const ledger = new Ledger();
  await ledger.arm(client, "first", claimsAt(Date.now(), 1));
  const [sockets, descriptors] = [socketCount(sidecar.pid), descriptorsOf(sidecar.pid).length];

  /** Subscribes on a connection of its own, and resolves to a function that leaves in one of four ways. */
  async function come(index) {
    const socket = createConnection({ host: "127.0.0.1", port: sidecar.port });
    const sessionManager = new Http2SessionManager(sidecar.url, {}, { createConnection: () => socket });
    const visitor = createClient({ transport: createGrpcTransport({ baseUrl: sidecar.url, sessionManager }) });
    const cancel = new AbortController();
    const request = { topics: [`t${index % 50}`], maxInFlight: 2, ackTimeout: { seconds: 3600n } };
    const stream = visitor.fires.subscribe(request, { signal: cancel.signal })[Symbol.asyncIterator]();
    await stream.next();
    return async () => {
      let fires = [];
      while (fires.length === 0) ({ fires } = (await stream.next()).value);
      const way = index % 4;
      if (way === 0) await ledger.work(visitor, fires);
      else for (const fire of fires) ledger.receive(fire);
      if (way === 1) cancel.abort();
      if (way === 2) socket.resetAndDestroy();
      else sessionManager.abort();
    };
  }
  for (let wave = 0; wave < 4; wave++) {
    const leavers = await Promise.all(times(250, come));
    expect(await subscribers()).toBe(250);
    const arm = (topic) => ledger.arm(client, `${wave}:${topic}`, claimsAt(Date.now(), 20), { topic: `t${topic}` });
    await Promise.all(times(50, arm));
    await Promise.all(leavers.map((leave) => leave()));
    await until(async () => (await subscribers()) === 0);
  }

  // With an ack timeout of an hour, only the closing of their streams can have freed the fires.
  const last = client.subscribe((fire) => ledger.receive(fire), { maxInFlight: 1000 });
  await until(() => ledger.isSettled(client));
  await last.close();
  expect((await ledger.check(client)).redelivered).toBeGreaterThan(0);
  await until(async () => (await subscribers()) === 0 && socketCount(sidecar.pid) === sockets);
  // LevelDB may have opened a table or two.
  expect(descriptorsOf(sidecar.pid).length).toBeLessThan(descriptors + 10);
});
