import { once } from "node:events";
import { connect, createServer } from "node:http2";
import { gzipSync } from "node:zlib";
import { create, toBinary } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { expect, onTestFinished, test } from "vitest";
import { ArmRequestSchema } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { quickClient } from "../client/rig.js";
import { untilTestEnds } from "../support/http2.js";
import { startServer } from "../support/server.js";
import { envelope } from "../support/stand-in-listener.js";

const armOf = (source) =>
  toBinary(ArmRequestSchema, create(ArmRequestSchema, { bundles: [{ source, claims: [{ id: "a", ttlSeconds: 1 }] }] }));
const PLAIN = envelope(armOf("s"));

/** Sends each part as a frame of its own, and returns the gRPC status. */
async function statusOf(url, parts, headers) {
  const session = untilTestEnds(connect(url));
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
  ["compressed", [envelope(gzipSync(armOf("s")), 1)], { "grpc-encoding": "gzip" }, 0],
  ["cut short", [PLAIN.subarray(0, -2)], {}, Code.InvalidArgument],
  ["undecodable", [envelope(Uint8Array.of(10, 200))], {}, Code.InvalidArgument],
  ["refused by the engine", [envelope(armOf(""))], {}, Code.InvalidArgument],
  ["from another site", [PLAIN], { origin: "https://example.test" }, Code.PermissionDenied],
])("a gRPC Arm that is %s", async (_, parts, headers, status) => {
  const server = await startServer();
  expect(await statusOf(server.url, parts, headers)).toBe(status);
  expect(await server.pending()).toHaveLength(status === 0 ? 1 : 0);
});

// Connect's handlers answer in the content type that they prefer, and a quick call in the one that was sent.
test.each([
  ["SchedulerService/Arm", "application/grpc"],
  ["FireService/Ack", "application/grpc"],
  ["SchedulerService/GetStatus", "application/grpc+proto"],
])("the server takes only Arm and Ack around Connect: %s", async (rpc, answerType) => {
  const session = untilTestEnds(connect((await startServer()).url));
  const stream = session.request({
    ":method": "POST",
    ":path": `/tocsin.v1.${rpc}`,
    "content-type": "application/grpc",
  });
  const [headers] = await once(stream.end(envelope("")), "response");
  const [trailers] = await once(stream.resume(), "trailers");
  expect([headers["content-type"], trailers["grpc-status"]]).toEqual([answerType, "0"]);
});

// Connect's transport names itself in a header, and a quick call does not.
test.each([
  ["scheduler", "arm", false],
  ["fires", "ack", false],
  ["scheduler", "getStatus", true],
])("the client takes only Arm and Ack around Connect: %s.%s", async (service, method, isByConnect) => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const call = quickClient({ address: `127.0.0.1:${server.address().port}` })[service][method]({});
  const [stream, headers] = await once(server, "stream");
  stream.resume().respond({ ":status": 503 }, { endStream: true });
  await expect(call).rejects.toMatchObject({ code: Code.Unavailable, rawMessage: expect.stringContaining("HTTP 503") });
  expect("user-agent" in headers).toBe(isByConnect);
});
