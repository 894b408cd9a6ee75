import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { scratch } from "../support/sidecar.js";
import { tocsin } from "./command.js";

test("the demo delivers a fire across a kill, and leaves no file or process behind", async () => {
  const temp = scratch();
  const { code, stdout, stderr } = await tocsin([], { script: "examples/demo.mjs", env: { TMPDIR: temp } });
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(stdout).toMatch(/1 armed.*SIGKILL.*fire \S+: the claim image-scan of ci:scanner has expired\n$/s);
  expect(readdirSync(temp)).toEqual([]);
  const pids = [...stdout.matchAll(/process (\d+) listens/g)].map(([, pid]) => Number(pid));
  expect(pids).toHaveLength(2);
  for (const pid of pids) expect(() => process.kill(pid, 0)).toThrow("ESRCH");
});

test("the Pact demo pays once through a 504 and a kill, and shows the request key in the history", async () => {
  const temp = scratch();
  const { code, stdout, stderr } = await tocsin([], { script: "examples/pact/demo.mjs", env: { TMPDIR: temp } });
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  const [, history, requestKey] = /\n5\. (.*)The node saw 1 transaction: (\S+)/s.exec(stdout);
  expect(stdout).toMatch(/simulated.*sent 0 commands/s);
  expect(history).toContain(requestKey);
  expect(stdout).toContain("The landlord has 25.5, and the payer 74.499993.");
  expect(readdirSync(temp)).toEqual([]);
  const pids = [...stdout.matchAll(/process (\d+) /g)].map(([, pid]) => Number(pid));
  expect(pids).toHaveLength(3);
  for (const pid of pids) expect(() => process.kill(pid, 0)).toThrow("ESRCH");
});
