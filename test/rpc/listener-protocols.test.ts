import { execFile } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { promisify } from "node:util";
import { fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";
import { compressionGzip } from "@connectrpc/connect-node";
import * as grpc from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test } from "vitest";
import { ServerReflection } from "../../gen/grpc/reflection/v1/reflection_pb.js";
import { Health, HealthCheckResponse_ServingStatus as Status } from "../../gen/health/v1/health_pb.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { CANCEL, MIB, SUBSCRIBE, socketPath, startListener, transportTo, WIRES } from "../support/stand-in-listener.js";

describe.each(WIRES)("%s over HTTP/%s", (protocol, version) => {
  test.each([true, false])("answers a call (binary: %s)", async (useBinaryFormat) => {
    const { url } = await startListener();
    const client = createClient(SchedulerService, transportTo(url, protocol, version, { useBinaryFormat }));
    expect(await client.cancel({ source: "abc" })).toMatchObject({ cancelledCount: 3 });
    await expect(client.tick({})).rejects.toMatchObject({ code: Code.Unimplemented });
  });

  test.each([
    ["plain", undefined],
    ["gzipped", compressionGzip],
  ])("takes a %s request up to 16 MiB and no more", async (_, sendCompression) => {
    const { url } = await startListener();
    const client = createClient(SchedulerService, transportTo(url, protocol, version, { sendCompression }));
    const fits = 16 * MIB - 5;
    await expect(client.cancel({ source: "x".repeat(fits + 1) })).rejects.toMatchObject({
      code: Code.ResourceExhausted,
      rawMessage: expect.stringContaining("limit of 16 MiB"),
    });
    expect(await client.cancel({ source: "x".repeat(fits) })).toMatchObject({ cancelledCount: fits });
  });

  test.each(["quiet", "flood"])("aborts and finishes a %s stream when its client cancels", async (topic) => {
    const { url, streams } = await startListener();
    const client = createClient(FireService, transportTo(url, protocol, version));
    const leave = new AbortController();
    const messages = client.subscribe({ topics: [topic] }, { signal: leave.signal })[Symbol.asyncIterator]();
    expect((await messages.next()).value.fires).toEqual([]);
    if (topic === "flood") expect((await messages.next()).value.fires[0].id).toHaveLength(MIB);
    leave.abort();
    expect(await once(streams, "finished")).toEqual([true]);
  });
});

describe.each(["TCP", "a unix socket"])("@grpc/grpc-js over %s", (kind) => {
  const same = (bytes) => bytes;

  async function start(options = {}, cancel = undefined) {
    const started = await startListener(kind === "TCP" ? undefined : `unix:${socketPath()}`, cancel);
    const client = new grpc.Client(started.url.replace("http://", ""), grpc.credentials.createInsecure(), options);
    onTestFinished(() => client.close());
    const call = (path, bytes) => promisify(client.makeUnaryRequest).call(client, path, same, same, Buffer.from(bytes));
    return { ...started, client, call };
  }

  test("calls, streams and cancels", async () => {
    const { client, call, streams } = await start();
    expect([...(await call(CANCEL, "\x0a\x03abc"))]).toEqual([8, 3]);
    const stream = client.makeServerStreamRequest(SUBSCRIBE, same, same, Buffer.alloc(0)).on("error", () => {});
    await once(stream, "data");
    stream.cancel();
    expect(await once(streams, "finished")).toEqual([true]);
  });

  test("is told which methods there are", async () => {
    const { call } = await start();
    await expect(call(`${CANCEL}All`, "")).rejects.toThrow(/UNIMPLEMENTED.*its service has Arm, Cancel/);
  });

  test("reads an error's punctuation as it was written", async () => {
    const message = 'source: "a/b", 100% of it; é + $5?';
    const { call } = await start({}, () => Promise.reject(new ConnectError(message, Code.NotFound)));
    await expect(call(CANCEL, "")).rejects.toMatchObject({ code: Code.NotFound, details: message });
  });

  test("has its authority checked only on TCP", async () => {
    const { call } = await start({ "grpc.default_authority": "tmp%2Fapi.sock" });
    if (kind === "TCP") await expect(call(CANCEL, "")).rejects.toThrow(/PERMISSION_DENIED/);
    else expect(await call(CANCEL, "")).toHaveLength(0);
  });
});

describe("reflection", () => {
  const buf = createRequire(import.meta.url).resolve("@bufbuild/buf/bin/buf");

  test.each(["grpc-v1", "grpc-v1alpha"])("lets buf curl list and call with no schema, by %s", async (version) => {
    const { url } = await startListener();
    const flags = ["curl", "--protocol=grpc", "--http2-prior-knowledge", `--reflect-protocol=${version}`];
    const curl = async (...args) => (await promisify(execFile)(buf, [...flags, ...args])).stdout;
    expect(await curl("--list-methods", url)).toMatch(/grpc.health.v1.Health\/Check.*FireService\/Subscribe/s);
    expect(JSON.parse(await curl("-d", '{"source":"ab","claimIds":[]}', url + CANCEL))).toEqual({ cancelledCount: 2 });
  });

  test("finds files by name and by any symbol, and says what it does not know", async () => {
    const { url } = await startListener();
    const questions = [
      ["fileByFilename", "google/protobuf/timestamp.proto"],
      ["fileContainingSymbol", "tocsin.v1.FireService.Ack"],
      ["fileContainingSymbol", "tocsin.v1.Claim.expires_at"],
      ["fileContainingSymbol", "tocsin.v1.FIRE_STATE_DONE"],
      ["fileContainingSymbol", "tocsin.v1.Nothing"],
    ].map(([kind, value]) => ({ messageRequest: { case: kind, value } }));
    const client = createClient(ServerReflection, transportTo(url, "grpc", "2"));
    const answers = [];
    for await (const { messageResponse } of client.serverReflectionInfo(createAsyncIterable(questions))) {
      const { errorCode, fileDescriptorProto } = messageResponse.value;
      answers.push(errorCode ?? fromBinary(FileDescriptorProtoSchema, fileDescriptorProto[0]).name);
    }
    expect(answers).toEqual([
      "google/protobuf/timestamp.proto",
      "tocsin/v1/fire_service.proto",
      "tocsin/v1/scheduler_service.proto",
      "tocsin/v1/fire.proto",
      Code.NotFound,
    ]);
  });
});

describe("health", () => {
  test("follows readiness, for the server and for each service", async () => {
    const { url, state } = await startListener();
    const health = createClient(Health, transportTo(url, "grpc", "2"));
    expect((await health.check({})).status).toBe(Status.SERVING);
    state.isReady = false;
    expect((await health.check({ service: "tocsin.v1.FireService" })).status).toBe(Status.NOT_SERVING);
    expect((await health.list({})).statuses["tocsin.v1.SchedulerService"].status).toBe(Status.NOT_SERVING);
    await expect(health.check({ service: "other" })).rejects.toMatchObject({ code: Code.NotFound });
  });

  test("tells a watcher of each change, the last being the listener's close", async () => {
    const { url, state, listener } = await startListener();
    state.isReady = false;
    const seen = [];
    for await (const { status } of createClient(Health, transportTo(url, "grpc", "2")).watch({})) {
      seen.push(status);
      if (state.isReady) listener.close();
      state.isReady = true;
    }
    expect(seen).toEqual([Status.NOT_SERVING, Status.SERVING, Status.NOT_SERVING]);
  });
});
