import { once } from "node:events";
import { createServer } from "node:http";
import { create, fromBinary, fromJson, toBinary } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import { expect, onTestFinished, test } from "vitest";
import { AckRequestSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import { ArmRequestSchema, NextFireRequestSchema } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { connectOptions, createScheduler } from "../../host/index.js";
import { checkBinary } from "../../server/rpc/requests/binary.js";

const SAMPLES = [
  [ArmRequestSchema, { bundles: [{ source: "é", claims: [{ id: "a", expiresAt: "2030-01-01T00:00:00.5Z" }] }] }],
  [AckRequestSchema, { acks: [{ fireId: "f", attempt: -1, result: { a: [1.5, null, true], b: { c: "€" } } }] }],
  [NextFireRequestSchema, { schedule: { weekly: { times: [{}], daysOfWeek: [1, 2, 7] } }, count: 300 }],
];

function codeOf(schema, bytes) {
  try {
    checkBinary(schema, bytes);
    return "passed";
  } catch (error) {
    return error.code;
  }
}

test.each(SAMPLES)("whatever passes the check as a %s decodes, however one byte is changed", (schema, json) => {
  const whole = toBinary(schema, fromJson(schema, json));
  expect(codeOf(schema, whole)).toBe("passed");
  const changed = [...whole.keys()].flatMap((at) => [
    whole.subarray(0, at),
    ...Array.from({ length: 256 }, (_, byte) => whole.with(at, byte)),
  ]);
  const codes = changed.map((bytes) => codeOf(schema, bytes));
  expect(new Set(codes)).toEqual(new Set(["passed", Code.InvalidArgument]));
  for (const bytes of changed.filter((_, index) => codes[index] === "passed")) fromBinary(schema, bytes);
});

test("a million messages pass, and one more does not", () => {
  const bundles = (count) => Buffer.alloc(2 * count, Buffer.of(0x0a, 0));
  expect(codeOf(ArmRequestSchema, bundles(999_999))).toBe("passed");
  expect(codeOf(ArmRequestSchema, bundles(1_000_000))).toBe(Code.ResourceExhausted);
});

test.each([
  [49, "passed"],
  [50, Code.InvalidArgument],
])("the check allows the depth that the decoder does: %d lists", (depth, code) => {
  let result = { kind: { case: "listValue", value: {} } };
  for (let level = 1; level < depth; level++) result = { kind: { case: "listValue", value: { values: [result] } } };
  const bytes = toBinary(AckRequestSchema, create(AckRequestSchema, { acks: [{ result }] }));
  expect(codeOf(AckRequestSchema, bytes)).toBe(code);
  if (code === "passed") fromBinary(AckRequestSchema, bytes);
  else expect(() => fromBinary(AckRequestSchema, bytes)).toThrow();
});

test("a host's own server keeps the limits and checks of requests", async () => {
  const tocsin = await createScheduler({ store: "memory" });
  const server = createServer(connectNodeAdapter({ ...connectOptions, routes: tocsin.routes })).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => tocsin.close().then(() => void server.close()));
  async function refusal(type, body) {
    const url = `http://127.0.0.1:${server.address().port}/tocsin.v1.SchedulerService/Arm`;
    const response = await fetch(url, { method: "POST", headers: { "content-type": `application/${type}` }, body });
    return Object.values(await response.json()).join(": ");
  }
  expect(await refusal("proto", Buffer.alloc(2_000_000, Buffer.of(0x0a, 0)))).toMatch(/^resource_exhausted.*1,000,000/);
  expect(await refusal("proto", Buffer.of(0x0a, 9))).toMatch(/^invalid_argument.*cannot be decoded/);
  expect(await refusal("json", '{"bundels": []}')).toMatch(/^invalid_argument.*did you mean bundles/);
});
