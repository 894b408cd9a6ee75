import { expect, test } from "vitest";
import { expiring, startServer, T } from "../support/server.js";
import { tocsin, tocsinJson } from "./command.js";

test("a topic is paused, limited, listed and resumed", async () => {
  const server = await startServer();
  const env = { TOCSIN_ADDRESS: server.url };
  await server.arm([expiring("a", T)], { topic: "mail" });
  await server.tick(T);
  expect((await tocsin(["topic", "pause", "mail"], { env })).stdout).toBe(
    'Topic "mail" paused: 1 waiting fire, 0 in flight, 0 subscribers. Limits: none.\n',
  );
  const limit = (...flags) => tocsin(["topic", "limit", "mail", ...flags], { env });
  expect((await limit("--max-in-flight", "3", "--rate", "20/m")).stdout).toContain("is still paused");
  expect(await limit("--rate", "fast")).toMatchObject({ code: 2, stderr: expect.stringContaining("like 100/s") });
  expect((await tocsin(["topics"], { env })).stdout).toMatch(
    /^mail +1 +0 +0 +0 +2030\S+ +2030\S+ +3 in flight, 20\/1m$/m,
  );
  expect((await limit("--rate", "none")).stdout).toContain("Limits: 3 in flight.");
  const { topic } = await tocsinJson(["topic", "resume", "mail"], { env });
  expect([topic.pausedAt, topic.maxInFlight]).toEqual([undefined, 3]);
});

test("a target's bare name, given as a topic, is answered with the target's topic", async () => {
  const server = await startServer();
  const env = { TOCSIN_ADDRESS: server.url };
  await server.arm([expiring("a", T)], { topic: "target:mail" });
  await server.tick(T);
  const stderr = expect.stringContaining('Did you mean "target:mail"?');
  for (const line of ["topic pause mail", "failures --topic mail", "recover --topic mail"]) {
    expect(await tocsin(line.split(" "), { env }), line).toMatchObject({ code: 0, stderr });
  }
  expect(await tocsin(["topic", "pause", "other"], { env })).toMatchObject({ code: 0, stderr: "" });
});
