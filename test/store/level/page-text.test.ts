import { expect, test } from "vitest";
import { pageIdOf } from "../../../server/engine/fire-ids.js";
import { slotOf } from "../../../server/store/level/fire-page.js";
import { decodePage, encodePage } from "../../../server/store/level/page-text.js";
import { fire } from "../records.js";

const RUN = "0".repeat(24);
const first = fire(`${RUN}00`, {
  state: "done",
  finishedAtMs: 5,
  deadline: { source: "s", claimId: "a", runId: "r", fromManifest: false },
});
const neighbour = (slot, change = {}, origin = {}) => ({
  ...first,
  id: RUN + slot,
  ...change,
  deadline: { ...first.deadline, ...origin },
});
const throughText = (fires) =>
  decodePage(pageIdOf(first.id), encodePage(fires.map(slotOf))).page.map((slot) => slot.fire);

test("a fire that stands as its neighbour does is stored as a ditto line", () => {
  const fires = [
    first,
    neighbour("01", { scheduledAtMs: first.scheduledAtMs + 7 }, { claimId: "b\n" }),
    neighbour("03", {}, { source: "t" }),
  ];
  expect(encodePage(fires.map(slotOf)).split("\n").slice(1)).toEqual(['=01[7,"b\\n"]', '=03[-7,"a","t","r"]']);
  expect(throughText(fires)).toEqual(fires);
});

test("a ditto line has its own payload, or none", () => {
  const fires = [
    neighbour("00", {}, { payloadJson: "0" }),
    neighbour("01"),
    neighbour("02", {}, { payloadJson: "null" }),
    neighbour("03", {}, { source: "t", payloadJson: '"\\t"' }),
    neighbour("04", {}, { source: "t" }),
  ];
  expect(encodePage(fires.map(slotOf)).match(/^=/gm)).toHaveLength(4);
  expect(throughText(fires)).toEqual(fires);
});

const OTHER = {
  state: "failed",
  skipReason: "late",
  error: "e",
  resultJson: "1",
  failedAttemptsJson: '[[1,1000,"e"]]',
  holder: "h",
  traceparent: "t",
  topic: "t",
  answered: !first.answered,
};
const FIELDS = Object.keys(first).filter((name) => !["id", "deadline", "job"].includes(name));

test.each(FIELDS)("a ditto line never hides a different %s", (name) => {
  const fires = [
    first,
    neighbour("01", { [name]: OTHER[name] ?? 12_345 }),
    neighbour("02", {}, { fromManifest: true }),
  ];
  expect(throughText(fires)).toEqual(fires);
});

test("a ditto line is set aside with the line that it repeats", () => {
  const text = encodePage([first, neighbour("01", { attempt: 9 }), neighbour("02", { attempt: 9 })].map(slotOf));
  const { page, unreadable } = decodePage(RUN, text.replace(`"${RUN}01"`, "garbage"));
  expect([page.length, unreadable.length]).toEqual([1, 2]);
});

const run = (slot, change = {}) => ({
  ...first,
  id: RUN + slot,
  deadline: undefined,
  job: {
    id: "j",
    incarnation: "i",
    revision: 1,
    missedCount: 0,
    jitterMs: 0,
    cause: "schedule",
    mode: "live",
    orphaned: false,
    ...change,
  },
});

test("the fires of different jobs share ditto lines, but not with those of deadlines", () => {
  const other = { id: "k", incarnation: "n", revision: 2, jitterMs: 9, payloadJson: "1" };
  const fires = [run("00"), run("01", other), run("02"), neighbour("03"), run("04")];
  expect(encodePage(fires.map(slotOf)).match(/^=.*/gm)).toEqual(['=01[0,"k","n",2,9,"1"]', '=02[0,"j","i",1,0]']);
  expect(throughText(fires)).toEqual(fires);
});

const OTHER_RUN = {
  ...{ id: "x", incarnation: "x", batchId: "x", runKey: "x", payloadJson: "1" },
  ...{ cause: "manual", mode: "test", orphaned: true, lineage: { id: "x", generation: 1 } },
};

test.each(Object.keys(throughText([run("00")])[0].job))("a ditto line never hides a job's different %s", (name) => {
  const fires = [run("00"), run("01", { [name]: OTHER_RUN[name] ?? 12_345 }), run("02")];
  expect(throughText(fires)).toEqual(fires);
});
