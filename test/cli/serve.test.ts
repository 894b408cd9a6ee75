import { spawnSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { expect, test } from "vitest";
import { FireState } from "../../gen/tocsin/v1/fire_pb.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { COMMAND, scratch, startSidecar } from "../support/sidecar.js";

function clientsOf({ url }) {
  const transport = createGrpcTransport({ baseUrl: url });
  return { scheduler: createClient(SchedulerService, transport), fires: createClient(FireService, transport) };
}

async function firstDelivery(sidecar) {
  const messages = clientsOf(sidecar).fires.subscribe({})[Symbol.asyncIterator]();
  await messages.next();
  return { messages, fire: (await messages.next()).value.fires[0] };
}

function armAt(sidecar, atMs) {
  const claims = [{ id: "a", expiresAt: timestampFromMs(atMs) }];
  return clientsOf(sidecar).scheduler.arm({ bundles: [{ source: "s", claims }] });
}

test("a fire is not early, and a killed sidecar offers it again at once", async () => {
  const first = await startSidecar();
  const dueMs = Date.now() + 300;
  await armAt(first, dueMs);
  const { fire } = await firstDelivery(first);
  expect(Date.now()).toBeGreaterThanOrEqual(dueMs);
  await first.stop("SIGKILL");
  const second = await startSidecar({ store: first.store, flags: ["--manual-clock", new Date().toISOString()] });
  expect((await firstDelivery(second)).fire).toMatchObject({ id: fire.id, attempt: 2 });
});

test("on SIGTERM it takes last acks, ends the streams and exits 0", async () => {
  const first = await startSidecar();
  await armAt(first, 0);
  const { fire, messages } = await firstDelivery(first);
  const exit = first.stop("SIGTERM");
  await first.logged((record) => record.msg === "stopping");
  await clientsOf(first).fires.ack({ acks: [{ fireId: fire.id }] });
  expect((await messages.next()).done).toBe(true);
  expect(await exit).toBe(0);
  const second = await startSidecar({ store: first.store });
  expect((await clientsOf(second).fires.getFire({ fireId: fire.id })).fire.state).toBe(FireState.DONE);
});

test("a unix socket is removed at a clean stop", async () => {
  const path = join(scratch(), "tocsin.sock");
  const sidecar = await startSidecar({ listen: `unix:${path}`, store: "memory" });
  expect(existsSync(path)).toBe(true);
  expect([await sidecar.stop("SIGINT"), existsSync(path)]).toEqual([0, false]);
});

test("a port in use is found before the store is touched", async () => {
  const running = await startSidecar({ store: "memory" });
  const cwd = scratch();
  const run = spawnSync(process.execPath, [COMMAND, "serve", "--listen", running.address], { encoding: "utf8", cwd });
  expect([run.status, run.stderr, readdirSync(cwd)]).toEqual([1, expect.stringMatching(/in use/), []]);
});

test("the socket may lie in the folder of a new store", async () => {
  const store = join(scratch(), "new");
  const sidecar = await startSidecar({ listen: `unix:${join(store, "s")}`, store });
  expect(await sidecar.stop("SIGTERM")).toBe(0);
});

test("what it cannot start with costs one line", async () => {
  const running = await startSidecar();
  for (const [flags, status, message] of [
    [["--listen", running.address, "--store", "memory"], 1, /in use/],
    [["--listen", "127.0.0.1:0", "--store", running.store], 1, /another process/],
    [
      ["--listen", "127.0.0.1:0", "--store", "mysql://u:secret@127.0.0.1/db"],
      2,
      /^error: --store: there is no mysql:\/\/ store;[^@]*$/,
    ],
    [["--retention", "7"], 2, /--retention/],
    [["--manual-clock", "2030-01-01T00:00:00"], 2, /--manual-clock/],
  ]) {
    const run = spawnSync(process.execPath, [COMMAND, "serve", ...flags], { encoding: "utf8", cwd: scratch() });
    expect([run.status, run.stderr.trim().split("\n")]).toEqual([status, [expect.stringMatching(message)]]);
  }
});
