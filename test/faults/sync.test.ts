import { readFileSync } from "node:fs";
import { join } from "node:path";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { scratch, startSidecar } from "../support/sidecar.js";
import { connect, until } from "./rig.js";

// A killed process leaves its unsynced writes with the kernel, so only its system calls can show a missing sync.
test("each answer and each delivery follows the sync of its write", async () => {
  const trace = join(scratch(), "trace");
  const sidecar = await startSidecar({
    flags: ["--manual-clock", "2030-01-01T00:00:00Z"],
    launcher: [
      ...["strace", "-D", "-f", "-y", "-s", "4096", "--seccomp-bpf", "-o", trace],
      ...["-e", "trace=write,writev,fsync,fdatasync"],
      // An answer that did not wait for its sync would overtake it.
      ...["-e", "inject=fsync,fdatasync:delay_enter=50000"],
    ],
  });
  const client = connect(sidecar.address);
  const traced = () => readFileSync(trace, "utf8").split("\n");
  const isLogWrite = (line) => /writev?\(\d+<[^>]*\.log>/.test(line);
  const isSynced = (line) => /(f(data)?sync\(\d+<[^>]*\.log>|sync resumed>).* = 0/.test(line);

  /** `marker` is text that only the answer to `call` holds. */
  async function expectSyncedFirst(marker, call) {
    const start = traced().length - 1;
    const answer = await call();
    const isAnswer = (line) => /writev?\(\d+<socket:/.test(line) && !/write\(2</.test(line) && line.includes(marker);
    await until(() => traced().slice(start).some(isAnswer));
    const lines = traced().slice(start);
    const before = lines.slice(0, lines.findIndex(isAnswer));
    expect(before.some(isLogWrite), `a write before ${marker}`).toBe(true);
    expect(before.findLastIndex(isSynced), `a sync before ${marker}`).toBeGreaterThan(before.findLastIndex(isLogWrite));
    return answer;
  }

  const job = { id: "the-job", schedule: { every: { interval: "1h" } } };
  const expiresAt = timestampFromMs(0);
  const bundles = [{ source: "s", claims: [{ id: "the-claim", expiresAt }] }];
  await expectSyncedFirst("the-claim", () => client.scheduler.arm({ bundles }));
  await expectSyncedFirst("the-job", () => client.putJob(job));
  await expectSyncedFirst("the-claim", () => client.scheduler.tick({}));
  const stream = client.fires.subscribe({ topics: ["deadlines"] })[Symbol.asyncIterator]();
  const { value } = await expectSyncedFirst("the-claim", () => stream.next().then(() => stream.next()));
  const acks = [{ fireId: value.fires[0].id }, { fireId: "the-unknown-fire" }];
  await expectSyncedFirst("the-unknown-fire", () => client.fires.ack({ acks }));
  await expectSyncedFirst("the-job", () => client.jobs.runJob({ id: "the-job" }));
});
