import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "@connectrpc/connect";
import { expect, onTestFinished, test } from "vitest";
import { Code } from "../../client/index.js";
import { Health, HealthCheckResponse_ServingStatus as Status } from "../../gen/health/v1/health_pb.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { transportTo } from "../support/stand-in-listener.js";
import { Ledger } from "./ledger.js";
import { claimsAt, startLoad } from "./load.js";
import { connect, MIB, until } from "./rig.js";

const DISK_BYTES = 32 * MIB;

/** A tmpfs in a mount namespace of its own, which goes away with the process that holds it. */
async function smallDisk() {
  const folder = scratch();
  const script = `mount -t tmpfs -o size=${DISK_BYTES} tmpfs "$0" && echo mounted && exec cat`;
  const holder = spawn("unshare", ["--map-root-user", "--mount", "sh", "-c", script, folder], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const closed = once(holder, "close");
  onTestFinished(() => holder.stdin.end() && closed);
  const [said] = await Promise.race([once(holder.stdout, "data"), closed]);
  expect(String(said), "unshare has to be allowed to mount a tmpfs").toBe("mounted\n");

  const root = `/proc/${holder.pid}/root${folder}`;
  const ballast = join(root, "ballast");
  return {
    store: join(root, "store"),
    fill: () => expect(() => writeFileSync(ballast, Buffer.alloc(DISK_BYTES), { flag: "a" })).toThrow(/ENOSPC/),
    free: () => rmSync(ballast),
  };
}

test("a full disk is refused, heals once freed, and loses nothing that was accepted before or after", async () => {
  const disk = await smallDisk();
  const sidecar = await startSidecar({ store: disk.store });
  const health = createClient(Health, transportTo(sidecar.url, "grpc", "2"));
  const becomes = (status) => until(async () => (await health.check({})).status === status);
  const client = connect(sidecar.address);
  const ledger = new Ledger();
  const load = await startLoad(ledger, [sidecar.address]);

  let probes = 0;
  for (let round = 0; round < 3; round++) {
    await load.progress(50);
    // LevelDB deletes old files, and so can make itself a little room after the disk was filled.
    await until(async () => {
      disk.fill();
      const write = ledger.arm(client, `full${probes++}`, claimsAt(Date.now(), 100));
      const refusal = await write.then(
        () => undefined,
        (error) => error,
      );
      if (!refusal) return false;
      expect(refusal.code).toBe(Code.Unavailable);
      return (await health.check({})).status === Status.NOT_SERVING;
    });
    disk.free();
    await becomes(Status.SERVING);
  }
  // These are the writes that LevelDB would lose at the next open, had it not been reopened.
  await load.progress(100);
  await sidecar.stop("SIGKILL");
  await startSidecar({ store: disk.store, port: sidecar.port });
  await load.progress(10);
  await load.finish();
});
