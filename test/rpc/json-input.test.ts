import { expect, test } from "vitest";
import { expiring, startServer, T } from "../support/server.js";

const BIG = "1234567890123456789";
const JOB = `{"id": "j", "schedule": {"cron": {"expression": "0 9 * * *"}}, "payload": {"ids": [1, ${BIG}]}}`;

/** The whole answer as text, wherever its protocol puts an error. */
async function post({ url }, method, json, contentType = "application/json") {
  const header = Buffer.alloc(5);
  header.writeUInt32BE(Buffer.byteLength(json), 1);
  const body = contentType === "application/json" ? json : Buffer.concat([header, Buffer.from(json)]);
  const response = await fetch(`${url}/tocsin.v1.${method}`, {
    method: "POST",
    headers: { "content-type": contentType },
    body,
  });
  return decodeURIComponent(await response.text());
}

test.each(["application/json", "application/grpc-web+json"])(
  "%s: a number that would lose digits is refused",
  async (type) => {
    const server = await startServer();
    for (const [method, json, path] of [
      ["JobService/PutJob", `{"job": ${JOB}}`, "job.payload.ids[1]"],
      ["JobService/ApplyJobs", `{"jobs": [${JOB}]}`, "jobs[0].payload.ids[1]"],
      ["JobService/SimulateJob", `{"job": ${JOB}}`, "job.payload.ids[1]"],
      ["FireService/RecoverFire", `{"fire_id": "f", "result": ${BIG}}`, "result"],
    ]) {
      expect(await post(server, method, json, type)).toContain(`${path}: ${BIG} is beyond 2^53`);
    }
    expect((await server.call("ListJobs")).jobs).toEqual([]);
  },
);

test("an ack counts all the same, and keeps such a number as text", async () => {
  const server = await startServer();
  await server.arm([expiring("a", T)]);
  const [fire] = (await server.tick(T)).fired;
  const result = `{"id": ${BIG}, "more": [-${BIG}, 1.5, "${BIG}"]}`;
  expect(await post(server, "FireService/Ack", `{"acks": [{"fireId": "${fire.id}", "result": ${result}}]}`)).toBe("{}");
  expect(await server.fire(fire)).toMatchObject({
    state: "FIRE_STATE_DONE",
    result: { id: BIG, more: [`-${BIG}`, 1.5, BIG] },
  });
});

test("a misspelled key is refused with its path and the field that was meant", async () => {
  const json = '{"bundles": [{"source": "s", "claims": [{"id": "a", "expireAt": "2030-01-01T00:00:00Z"}]}]}';
  expect(JSON.parse(await post(await startServer(), "SchedulerService/Arm", json))).toEqual({
    code: "invalid_argument",
    message: 'bundles[0].claims[0]: "expireAt" is unknown; did you mean expiresAt?',
  });
});

test("an instant of the 1970s is not taken for seconds", async () => {
  const schedule = { every: { interval: "3600s", anchor: "1975-01-01T00:30:00Z" } };
  const answer = await (await startServer()).call("NextFire", { schedule, after: "1975-06-01T00:00:00Z" });
  expect(JSON.stringify(answer)).toContain("1975-06-01T00:30:00Z");
});
