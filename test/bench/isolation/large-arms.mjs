import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { Client, credentials } from "@grpc/grpc-js";
import { futureTimes } from "../workload.mjs";
import { ANSWER_LIMIT_MS, countOutcomes } from "./outcomes.mjs";

const MIB = 2 ** 20;
/** Each shape comes to 15 MiB. */
const SHAPES = [
  { claims: 100_000, payloadBytes: 125 },
  { claims: 256, payloadBytes: 60 * 1024 },
];

/**
 * Requests that differ only in their source. Protobuf merges what is joined, so the claims are encoded once, and
 * before the stress: all the requests then reach the server together.
 */
async function encoderOf(count, payloadBytes) {
  const { ArmRequestSchema, BundleSchema } = await import("../../../dist/gen/tocsin/v1/scheduler_service_pb.js");
  const encode = (schema, fields) => toBinary(schema, create(schema, fields));
  const dueAtMsOf = futureTimes();
  const claims = encode(BundleSchema, {
    claims: Array.from({ length: count }, (_, number) => ({
      id: `claim-${number}`,
      expiresAt: timestampFromMs(dueAtMsOf(number)),
      payloadJson: `"${randomBytes(payloadBytes).toString("base64").slice(2, payloadBytes)}"`,
    })),
  });
  return (source) => {
    const bundle = Buffer.concat([encode(BundleSchema, { source }), claims]);
    const { number } = ArmRequestSchema.field.bundles;
    const head = new BinaryWriter().tag(number, WireType.LengthDelimited).uint32(bundle.length).finish();
    return Buffer.concat([head, bundle, encode(ArmRequestSchema, { omitArmed: true })]);
  };
}

export async function prepareLargeArms(system, { scale }, armCount) {
  const shapes = [];
  for (const { claims, payloadBytes } of SHAPES) {
    const count = Math.ceil(claims * Math.min(scale, 1));
    shapes.push({ count, encode: await encoderOf(count, payloadBytes) });
  }
  const arms = Array.from({ length: armCount }, (_, index) => {
    const { count, encode } = shapes[index % shapes.length];
    const source = `large-${index}`;
    return { source, count, bytes: encode(source) };
  });
  const channel = new Client(new URL(system.url()).host, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const asIs = (bytes) => bytes;
  const send = ({ bytes }) =>
    new Promise((resolve, reject) => {
      const [path, options] = ["/tocsin.v1.SchedulerService/Arm", { deadline: Date.now() + ANSWER_LIMIT_MS }];
      channel.makeUnaryRequest(path, asIs, asIs, bytes, options, (error) => (error ? reject(error) : resolve()));
    });
  let outcomes;
  return {
    async stress() {
      outcomes = await countOutcomes(arms.map(send));
      channel.close();
      const mebibytes = Math.min(...arms.map(({ bytes }) => bytes.length)) / MIB;
      return { note: `${mebibytes.toFixed(1)} MiB each: ${outcomes.note}`, sound: outcomes.sound };
    },
    async check() {
      // A call that got no answer may yet be applied.
      if (!outcomes.sound) return;
      const accepted = arms.filter((_, index) => outcomes.accepted[index]);
      const expected = accepted.reduce((sum, { count }) => sum + count, 0);
      assert.equal(await system.pending(), expected, "an Arm was applied in part");
      for (const arm of arms) {
        const { deadlines } = await system.client().scheduler.listDeadlines({ source: arm.source, pageSize: 1 });
        assert.equal(deadlines.length > 0, accepted.includes(arm), `${arm.source} is not as its answer said`);
      }
    },
  };
}
