import { expect, test } from "vitest";
import { definitionOf } from "../../core/job/definition.js";
import { jobDraftOf, toJobMessage } from "../../core/job/message.js";
import { parseSchedule } from "../../core/schedule/index.js";
import { newJob, ranJobMark } from "../../server/engine/rules/define-job.js";
import { encodeJob } from "../../server/store/job-codec.js";

const schedule = parseSchedule("0 9 * * *");
const FIRST_FIELDS = {
  description: "é",
  topic: "mail",
  payloadJson: '{"b":1,"a":[null]}',
  catchUp: "skip",
  overlap: "wait",
  jitterMs: 5,
  startAtMs: 0,
  endAtMs: 2e12,
  maxRuns: 7,
  maxAttempts: 1,
  mode: "test",
  deleteAfterRun: true,
};
const jobWith = (fields) =>
  newJob({ id: "a", incarnation: "i" }, definitionOf({ id: "a", schedule, ...fields }, "job"), 1e12);

// The digests and the row are those that the first release stores.
test.each([
  [{}, "0gFvSQIwb2k1WL_bRMdGgtZTVhw03BZd3IwnPd1in2w"],
  [FIRST_FIELDS, "qhn4HX0dqCCojIcIdBfACsYqQqNUy1unr_dLdz9FyVE"],
])("a job keeps its digest, so no new field may have a stored default (%#)", (fields, digest) => {
  expect(JSON.parse(ranJobMark(jobWith(fields)).value).digest).toBe(digest);
});

test("a stored definition keeps its order, so a new field goes at the end", () => {
  const row = JSON.parse(encodeJob(jobWith(FIRST_FIELDS)))[3];
  expect(row.slice(0, 13)).toEqual([
    "é",
    schedule.json,
    "mail",
    '{"a":[null],"b":1}',
    "skip",
    "wait",
    5,
    0,
    2e12,
    7,
    1,
    "test",
    1,
  ]);
});

test("a message tells a field that is unset from one that is set to its default", () => {
  const received = (values) => jobDraftOf(toJobMessage("a", "", schedule.json, values), "job");
  expect(received({})).toMatchObject({ overlap: undefined, maxAttempts: undefined });
  expect(received({ overlap: "allow", maxAttempts: 20 })).toMatchObject({ overlap: "allow", maxAttempts: 20 });
});
