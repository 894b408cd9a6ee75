import { expect, onTestFinished, test } from "vitest";
import { createClient } from "../../client/index.js";
import { startSidecar } from "../support/sidecar.js";
import { startTocsin, tocsin, tocsinJson } from "./command.js";

const START = "2030-01-01T00:00:00Z";
const DUE = "2030-01-01T01:00:00Z";
const flags = ["--manual-clock", START];

async function sidecarWith(claimIds) {
  const sidecar = await startSidecar({ flags });
  const client = createClient({ address: sidecar.address });
  onTestFinished(() => client.close());
  await client.arm({ source: "ci", claims: claimIds.map((id) => ({ id, expiresAt: DUE })) });
  return { sidecar, client, options: { env: { TOCSIN_ADDRESS: sidecar.address } } };
}

test("deadlines reads as many pages as --limit needs", async () => {
  const { options } = await sidecarWith(Array.from({ length: 1002 }, (_, index) => `claim-${index}`));
  const claimsOf = async (...args) =>
    (await tocsinJson(["deadlines", ...args], options)).deadlines.map(({ claimId }) => claimId);
  expect(new Set(await claimsOf("--limit", "all")).size).toBe(1002);
  expect(await claimsOf("--limit", "1001")).toHaveLength(1001);
  expect(await claimsOf("--source", "another")).toEqual([]);
  const { stdout, stderr } = await tocsin(["deadlines"], options);
  expect(stdout.trimEnd().split("\n")).toHaveLength(51);
  expect(stderr).toContain("--limit all");
});

test("cancel removes some claims or a whole source, and status counts the rest", async () => {
  const { options } = await sidecarWith(["a", "b", "c"]);
  expect((await tocsin(["cancel", "ci", "a"], options)).stdout).toBe("1 deadline cancelled\n");
  expect((await tocsin(["status"], options)).stdout).toMatch(/00Z \(manual clock\)\npending deadlines +2\n/);
  expect(await tocsinJson(["cancel", "ci"], options)).toEqual({ cancelledCount: 2, withdrawnCount: 0 });
  expect(await tocsinJson(["status"], options)).toMatchObject({ now: START, pendingDeadlines: 0 });
});

test("tick moves a manual clock forward only, and says when more is due", async () => {
  const { options } = await sidecarWith(["a", "b"]);
  const first = await tocsin(["tick", "--now", DUE, "--max-batch", "1"], options);
  expect(first.stdout).toContain(`1 fired, 0 skipped at ${DUE}; more is due`);
  expect(await tocsinJson(["tick"], options)).toMatchObject({ firedCount: 1, more: false });
  const back = await tocsin(["tick", "--now", START], options);
  expect(back).toMatchObject({ code: 2, stderr: expect.stringMatching(/^error: --now: /) });
});

test("a failed fire can be found, shown and recovered", async () => {
  const { client, options } = await sidecarWith(["a", "b", "c"]);
  const [a, b] = (await tocsinJson(["tick", "--now", DUE], options)).fired.map(({ id }) => id);
  const stream = client.fires.subscribe({})[Symbol.asyncIterator]();
  for (let received = 0; received < 3; ) received += (await stream.next()).value.fires.length;
  await client.fires.ack({ acks: [a, b].map((fireId) => ({ fireId, error: "no disk", permanent: true })) });

  const failed = await tocsinJson(["fires", "--state", "FAILED", "--source", "ci", "--topic", "deadlines"], options);
  expect(failed.fires.map(({ id }) => id)).toEqual([b, a]);
  expect((await tocsinJson(["fires", "--topic", "another"], options)).fires).toEqual([]);
  expect((await tocsin(["fires"], options)).stdout).toMatch(/ failed +1 +deadlines +ci a +no disk\n/);
  expect((await tocsin(["fires", a], options)).stdout).toMatch(/^state +failed$.*^error +no disk$/ms);

  const settled = await tocsinJson(["recover", a, "--result", '{"ticket": 7}'], options);
  expect(settled.fire).toMatchObject({ state: "FIRE_STATE_DONE", result: { ticket: 7 } });
  expect((await tocsin(["recover", b], options)).stdout).toMatch(/^state +(waiting|delivered)$/m);
  expect(await tocsin(["recover", a], options)).toMatchObject({ code: 1, stderr: expect.stringContaining(a) });
});

test("tail consumes nothing, reconnects, and prints what it missed once", async () => {
  const { sidecar, client, options } = await sidecarWith(["before"]);
  await client.arm({ source: "ci", claims: [{ id: "between", expiresAt: "2030-01-02T00:00:00Z" }] });
  const tail = startTocsin(["tail"], options);
  await tail.printed("stderr", /Watching/);
  await tocsin(["tick", "--now", DUE], options);
  await tail.printed("stdout", /waiting +attempt 0 +deadlines +ci before\n/);
  await sidecar.stop("SIGKILL");
  await tail.printed("stderr", /reconnecting/);

  const elsewhere = await startSidecar({ flags, store: sidecar.store });
  await tocsin(["tick", "--now", "2030-01-02T00:00:00Z", "--address", elsewhere.address]);
  await elsewhere.stop();
  await startSidecar({ flags, store: sidecar.store, port: sidecar.port });
  expect((await tail.printed("stdout", /ci between\n/)).trimEnd().split("\n")).toHaveLength(2);
  expect((await tocsinJson(["fires", "--state", "waiting"], options)).fires).toHaveLength(2);
});

test("tail --json prints one fire to a line, of the chosen topics only", async () => {
  const { client, options } = await sidecarWith(["unwatched"]);
  await client.arm({ source: "ci", claims: [{ id: "watched", expiresAt: DUE }] }, { topic: "audits" });
  const tail = startTocsin(["tail", "--topic", "audits", "--json"], options);
  await tail.printed("stderr", /Watching/);
  await tocsin(["tick", "--now", DUE], options);
  expect(JSON.parse(await tail.printed("stdout", /\n/)).deadline.claimId).toBe("watched");
});
