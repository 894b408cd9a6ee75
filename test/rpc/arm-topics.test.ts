import { expect, test } from "vitest";
import { expiring, startServer, T } from "../support/server.js";

const [a, b] = ["a", "b"].map((id) => expiring(id, T + 1000));
const topics = async (server) =>
  Object.fromEntries((await server.call("ListDeadlines")).deadlines.map(({ claimId, topic }) => [claimId, topic]));

test("with no topic a pending deadline keeps its own, also at a new time, and a new one gets the default", async () => {
  const server = await startServer();
  await server.arm([a, b], { topic: "trials" });
  const answer = await server.arm([a, expiring("b", T + 2000), expiring("c", T + 3000)]);
  expect(answer).toMatchObject({ armedCount: 2, unchangedCount: 1, movedCount: 0, removedCount: 0 });
  expect(await topics(server)).toEqual({ a: "trials", b: "trials", c: "deadlines" });
});

test("the answer says what each bundle moved and removed", async () => {
  const server = await startServer();
  for (const source of ["x", "y"]) await server.arm([a, b], { source, topic: "trials" });
  const bundles = [
    { source: "x", claims: [a, expiring("b", T + 2000)] },
    { source: "y", claims: [{ id: "a" }], replace: true },
  ];
  expect(await server.call("Arm", { bundles, topic: "audits", reportOutcomes: true })).toMatchObject({
    armedCount: 1,
    unchangedCount: 0,
    movedCount: 2,
    removedCount: 2,
    movedCounts: [2, 0],
    removedCounts: [0, 2],
    outcomes: ["CLAIM_OUTCOME_MOVED", "CLAIM_OUTCOME_ARMED", "CLAIM_OUTCOME_SKIPPED"],
  });
  expect(await topics(server)).toEqual({ a: "audits", b: "audits" });
});
