import { create, fromBinary, toBinary, toJson } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { firesIn } from "../../client/worker/fire-stream.js";
import { FireSchema } from "../../gen/tocsin/v1/fire_pb.js";
import { SubscribeResponseSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import { toDeliveredFire, toRepeatedFires } from "../../server/rpc/messages/fire.js";
import { fire, fireId, jobFire } from "../store/records.js";
import { claimIds, expiring, startServer, T } from "../support/server.js";

const DELIVERED = { state: "delivered", attempt: 1, error: "earlier", traceparent: "trace" };
const ORIGIN = { jitterMs: 1, timeoutMs: 1, batchId: "batch" };
const OTHER_VALUES = { cause: "manual", mode: "test", payloadJson: "[1]", resultJson: "[2]" };

const ofDeadline = (slot) => {
  const record = fire(fireId(1, slot), DELIVERED);
  return { ...record, deadline: { ...record.deadline, claimId: `claim ${slot}` } };
};
const ofJob = (slot) => jobFire(fireId(1, slot), DELIVERED, { ...ORIGIN, id: `job ${slot}` });

const overTheWire = (records) =>
  fromBinary(SubscribeResponseSchema, toBinary(SubscribeResponseSchema, toRepeatedFires(records)));
const asJson = (fires) => fires.map((message) => toJson(FireSchema, create(FireSchema, message)));

/** The record with one field changed, for each field that it has, so that a field which is added later is tried too. */
function* variantsOf(record) {
  for (const [name, value] of Object.entries(record)) {
    if (name === "state") continue;
    if (name in OTHER_VALUES) yield { ...record, [name]: OTHER_VALUES[name] };
    else if (typeof value === "number") yield { ...record, [name]: value + 1 };
    else if (typeof value === "string") yield { ...record, [name]: `${value}x` };
    else if (typeof value === "boolean") yield { ...record, [name]: !value };
    else if (value) for (const inner of variantsOf(value)) yield { ...record, [name]: inner };
  }
}

test.each([ofDeadline, ofJob])("repeats stand for exactly the fires that they replace (%o)", (recordAt) => {
  expect(overTheWire([0, 1, 2].map(recordAt))).toMatchObject({ fires: [{}], repeats: [{ after: 0 }] });
  for (const variant of [...variantsOf(recordAt(2)), ofDeadline(2), ofJob(2)]) {
    const records = [recordAt(0), recordAt(1), variant, variant, recordAt(3), recordAt(4), variant];
    expect(asJson(firesIn(overTheWire(records)))).toEqual(asJson(records.map(toDeliveredFire)));
  }
});

test.each([ofDeadline, ofJob])("a repeat shares no object with the fire before it (%o)", (recordAt) => {
  const objectsIn = (value) =>
    value && typeof value === "object" ? [value, ...Object.values(value).flatMap(objectsIn)] : [];
  const objects = firesIn(overTheWire([0, 1, 2].map(recordAt))).flatMap(objectsIn);
  expect(new Set(objects).size).toBe(objects.length);
});

test("a subscriber that does not ask for repeats gets each fire whole", async () => {
  const { call, subscribe } = await startServer();
  await call("Arm", { bundles: [{ source: "s", claims: ["a", "b", "c"].map((id) => expiring(id, T)) }] });
  await call("Tick");
  expect(claimIds(await (await subscribe()).take(3))).toEqual(["a", "b", "c"]);
});
