import { once } from "node:events";
import { connect } from "node:http2";
import { gzipSync } from "node:zlib";
import { create, toBinary } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { encodeEnvelope } from "@connectrpc/connect/protocol";
import { expect, onTestFinished, test } from "vitest";
import { ArmRequestSchema } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { startServer } from "../support/server.js";

const armOf = (source) =>
  toBinary(ArmRequestSchema, create(ArmRequestSchema, { bundles: [{ source, claims: [{ id: "a", ttlSeconds: 1 }] }] }));
const PLAIN = encodeEnvelope(0, armOf("s"));

/** Sends each part as a frame of its own, and returns the gRPC status. */
async function statusOf(url, parts, headers) {
  const session = connect(url);
  onTestFinished(() => session.destroy());
  const path = "/tocsin.v1.SchedulerService/Arm";
  const stream = session.request({ ":method": "POST", ":path": path, "content-type": "application/grpc", ...headers });
  const trailers = once(stream.resume(), "trailers");
  for (const part of parts) await new Promise((resolve) => stream.write(part, resolve));
  stream.end();
  return Number((await trailers)[0]["grpc-status"]);
}

test.each([
  ["whole", [PLAIN], {}, 0],
  ["split in its message", [PLAIN.subarray(0, 9), PLAIN.subarray(9)], {}, 0],
  ["split in its envelope", [PLAIN.subarray(0, 2), PLAIN.subarray(2)], {}, 0],
  ["compressed", [encodeEnvelope(1, gzipSync(armOf("s")))], { "grpc-encoding": "gzip" }, 0],
  ["cut short", [PLAIN.subarray(0, -2)], {}, Code.InvalidArgument],
  ["undecodable", [encodeEnvelope(0, Uint8Array.of(10, 200))], {}, Code.InvalidArgument],
  ["refused by the engine", [encodeEnvelope(0, armOf(""))], {}, Code.InvalidArgument],
  ["from another site", [PLAIN], { origin: "https://example.test" }, Code.PermissionDenied],
])("a gRPC Arm that is %s", async (_, parts, headers, status) => {
  const server = await startServer();
  expect(await statusOf(server.url, parts, headers)).toBe(status);
  expect(await server.pending()).toHaveLength(status === 0 ? 1 : 0);
});
