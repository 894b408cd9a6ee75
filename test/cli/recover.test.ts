import { expect, test } from "vitest";
import { expiring, iso, startServer, T } from "../support/server.js";
import { tocsin, tocsinJson } from "./command.js";

async function startWithFailures() {
  const server = await startServer();
  await server.arm(["a", "b", "c"].map((id) => expiring(id, T)));
  const [a, b, c] = (await server.tick(T)).fired;
  await server.ack([a, b], { error: "HTTP 500", permanent: true });
  await server.ack([c], { error: "HTTP 404", permanent: true });
  const failedCount = async () => (await server.call("GroupFailures")).count;
  return { server, a, c, failedCount, env: { TOCSIN_ADDRESS: server.url } };
}

test("failures names a group, which fires lists and recover retries once it is told to", async () => {
  const { a, failedCount, env } = await startWithFailures();
  const { stdout, stderr } = await tocsin(["failures", "--since", iso(T)], { env });
  const [, newest] = stderr.match(/tocsin fires (\w+)$/m);
  expect((await tocsin(["fires", newest], { env })).stdout).toMatch(/^error +HTTP 500$/m);
  const [, group] = stdout.match(/^(\w{12}) +2 .* deadlines +HTTP 500\n\w{12} +1 .*HTTP 404$/m);
  expect((await tocsinJson(["fires", "--error-group", group, "--since", "2h"], { env })).fires).toHaveLength(2);
  const recover = (input) => tocsin(["recover", "--error-group", group, "--spread", "10m"], { env, input });
  expect(await recover("n\n")).toMatchObject({ code: 1 });
  expect(await failedCount()).toBe(3);
  expect(await recover("y\n")).toEqual({
    code: 0,
    stderr: "2 failed fires would be offered again over 10m\nGo ahead? [y/N] \n",
    stdout: "2 failed fires offered again over 10m\n",
  });
  expect(await failedCount()).toBe(1);
  expect((await tocsin(["fires", a.id], { env })).stdout).toMatch(/^failed attempts:\n +0 +2030-\S+ +HTTP 500\n/m);
});

test("recover counts or discards for a script, and takes no such choice from a variable", async () => {
  const { failedCount, env } = await startWithFailures();
  const stray = { env: { ...env, TOCSIN_TOPIC: "other", TOCSIN_YES: "1" } };
  expect((await tocsin(["recover", "--all", "--dry-run"], stray)).stdout).toBe(
    "3 failed fires would be offered again\n",
  );
  expect(await tocsin(["recover", "--all"], stray)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^3 .*--yes/s),
  });
  expect(await tocsinJson(["recover", "--error", "404", "--discard", "--yes"], stray)).toMatchObject({ count: 1 });
  expect(await failedCount()).toBe(2);
});

test("recover refuses what could do more than was meant", async () => {
  const { c, failedCount, env } = await startWithFailures();
  for (const args of [[], [c.id, "--dry-run"], ["--topic", "", "--error", "HTTP"], ["--all", "--result", "1"]]) {
    expect(await tocsin(["recover", ...args, "--yes"], { env }), args.join(" ")).toMatchObject({ code: 2 });
  }
  expect(await tocsin(["recover", c.id, "--discard"], { env })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--source and --claim"),
  });
  expect(await failedCount()).toBe(3);
});
