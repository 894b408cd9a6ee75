import { expect, test } from "vitest";
import { deadlineOf, runIdOf } from "../../core/bundle/index.js";

const ARMED_AT_MS = 1_000_000;

test.each([
  [{ expiresAtMs: 5, ttlSeconds: 60 }, 5],
  [{ expiresAtMs: 0 }, 0],
  [{ ttlSeconds: 60 }, 1_060_000],
  [{ ttlSeconds: 0 }, ARMED_AT_MS],
  [{ ttlSeconds: 2, ttlFromMs: 0 }, 2000],
  [{ expiresAtMs: Date.parse("9999-12-31T23:59:59.999Z") }, 253_402_300_799_999],
])("%j is due at %d", (fields, fireAtMs) => {
  expect(deadlineOf({ id: "c", ...fields }, ARMED_AT_MS)).toBe(fireAtMs);
});

test.each([
  [{}, "no-deadline", "neither"],
  [{ ttlFromMs: 5 }, "no-deadline", "neither"],
  [{ id: "", ttlSeconds: 1 }, "invalid", "id is empty"],
  [{ ttlSeconds: -1, expiresAtMs: 5 }, "invalid", "ttlSeconds is -1"],
  [{ ttlSeconds: 1.5 }, "invalid", "ttlSeconds is 1.5"],
  [{ expiresAtMs: -1 }, "invalid", "before 1970"],
  [{ ttlSeconds: 1, ttlFromMs: 253_402_300_799_000 }, "invalid", "after 9999"],
  [{ expiresAtMs: 5, skip: { reason: "invalid", message: "as read" } }, "invalid", "as read"],
])("%j is skipped as %s", (fields, reason, message) => {
  expect(deadlineOf({ id: "c", ...fields }, ARMED_AT_MS)).toEqual({
    reason,
    message: expect.stringContaining(message),
  });
});

test.each([
  [{ source: "flow-run:release:r7" }, "r7"],
  [{ source: "ci:scanner" }, "ci:scanner"],
  [{ source: "flow-run:release:a:b", runId: "a:b" }, "a:b"],
  [{ source: "flow-run:release:r7", runId: "" }, "r7"],
])("the run id of %j is %s", (fields, runId) => {
  expect(runIdOf({ claims: [], ...fields })).toBe(runId);
});
