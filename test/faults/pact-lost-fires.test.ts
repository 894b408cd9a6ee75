// The sidecar gives up a fire, or forgets it, while its transaction goes on. Only the executor's journal then knows the truth.
import { test } from "vitest";
import { Payments, STEP_NAMES } from "./payments.js";

const ONCE_STORED = STEP_NAMES.slice(2);

test("a command is followed to its end although its job is deleted", async () => {
  const payments = await Payments.start({ seed: 3 });
  for (const step of ONCE_STORED) {
    for (const victim of ["executor", "both"]) await payments.kill(victim, step, { deleteJob: true });
  }
  await payments.audit(18);
});

test("a restore from an older backup repeats no pending payment", async () => {
  const payments = await Payments.start({ seed: 4 });
  for (const step of ONCE_STORED.slice(0, -1)) {
    for (const hasFire of [false, true]) await payments.restore(step, { hasFire });
  }
  await payments.audit(10);
});

test("a restore from before a payment that has ended gets its outcome back", async () => {
  const payments = await Payments.start({ seed: 5 });
  for (const hasFire of [false, true]) {
    for (const oneAttempt of [false, true]) {
      await payments.restore("while the result is recorded", { hasFire, oneAttempt, whenEnded: true });
    }
  }
  await payments.audit(4);
});
