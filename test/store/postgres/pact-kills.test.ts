import { test } from "vitest";
import { killAtEachStep, Payments } from "../../faults/payments.js";
import { freshSchema } from "../../support/stores.js";

test("two executors on a PostgreSQL journal pay once through 22 SIGKILLs", { timeout: 300_000 }, async () => {
  const payments = await Payments.start({ seed: 6, executors: 2, journal: freshSchema().url });
  await killAtEachStep(payments, 16);
  await payments.audit(22);
});
