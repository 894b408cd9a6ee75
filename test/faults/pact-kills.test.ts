// With pact-lost-fires.test.ts, 200 SIGKILLs. No occurrence may have two commands, and each that was mined must end with its
// request key.
import { test } from "vitest";
import { killAtEachStep, Payments } from "./payments.js";

test("an executor and the sidecar are killed at each step", async () => {
  const payments = await Payments.start({ seed: 1 });
  await killAtEachStep(payments, 80);
  await payments.audit(112);
});

test("two executors share a journal while they and the sidecar are killed", async () => {
  const payments = await Payments.start({ seed: 2, executors: 2 });
  await killAtEachStep(payments, 40);
  await payments.audit(56);
});
