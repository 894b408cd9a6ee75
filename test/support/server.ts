import { fromJson, toJson } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { expect, onTestFinished } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { ConsoleService } from "../../gen/tocsin/v1/console_service_pb.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { tocsinRoutes } from "../../server/rpc/routes.js";
import { freshStore } from "./stores.js";

const SERVICES = [SchedulerService, FireService, JobService, ConsoleService];

export const T = Date.parse("2030-01-01T00:00:00Z");
export const iso = (ms) => new Date(ms).toISOString();
export const expiring = (id, atMs) => ({ id, expiresAt: iso(atMs) });
export const claimIds = (fires) => fires.map((fire) => fire.deadline.claimId);

/**
 * A server in this process, on a real store and socket, called over gRPC in protobuf JSON.
 * It is on a manual clock at `at`, unless given a `clock`.
 */
export async function startServer({ at = T, clock = new ManualClock(at), place, ...options } = {}) {
  place ??= await freshStore();
  const faults = [];
  const onError = (error) => faults.push(error);
  const engine = await Engine.start({ store: await place.open(), clock, onError, ...options });
  const listener = await listen({
    address: parseListenAddress("127.0.0.1:0"),
    routes: tocsinRoutes(engine, onError),
    isReady: () => true,
    logger: silentLogger,
  });
  const sessionManager = new Http2SessionManager(listener.url);
  const transport = createGrpcTransport({ baseUrl: listener.url, sessionManager, readMaxBytes: 4 * 1024 * 1024 });

  const invoke = (name, request, callOptions) => {
    const method = SERVICES.flatMap((service) => service.methods).find((candidate) => candidate.name === name);
    const response = createClient(method.parent, transport)[method.localName](
      fromJson(method.input, request),
      callOptions,
    );
    return { response, json: (message) => toJson(method.output, message, { alwaysEmitImplicit: true }) };
  };
  const call = async (name, request = {}) => {
    const { response, json } = invoke(name, request);
    return json(await response);
  };

  /** Resolves once the stream is live. `take(n)` waits for the next n fires. */
  const open = async (name, request = {}) => {
    const abort = new AbortController();
    const { response, json } = invoke(name, request, { signal: abort.signal });
    const messages = response[Symbol.asyncIterator]();
    expect((await messages.next()).value.fires).toEqual([]);
    const buffered = [];
    const take = async (count = 1) => {
      while (buffered.length < count) buffered.push(...json((await messages.next()).value).fires);
      return buffered.splice(0, count);
    };
    return { take, messages, close: () => abort.abort() };
  };

  let stopped: Promise<void> | undefined;
  const stop = () => {
    stopped ??= (async () => {
      await engine.endStreams();
      sessionManager.abort();
      await listener.close();
      await engine.close();
      expect(faults).toEqual([]);
    })();
    return stopped;
  };
  onTestFinished(stop);

  return {
    engine,
    url: listener.url,
    transport,
    place,
    call,
    stop,
    subscribe: (request) => open("Subscribe", request),
    watch: (request) => open("Watch", request),
    arm: (claims, { topic, ...bundle } = {}) =>
      call("Arm", { bundles: [{ source: "s", claims, ...bundle }], topic: topic ?? "" }),
    tick: (nowMs, more = {}) => call("Tick", { now: iso(nowMs), ...more }),
    ack: (fires, outcome = {}) =>
      call("Ack", { acks: fires.map(({ id, attempt }) => ({ fireId: id, attempt, ...outcome })) }),
    /** The fire once everything that can be delivered has been. */
    async fire({ id }) {
      await engine.dispatcher.settled();
      return (await call("GetFire", { fireId: id })).fire;
    },
    async pending(source = "") {
      const { deadlines } = await call("ListDeadlines", { source, pageSize: 1000 });
      return deadlines.map(({ claimId, fireAt }) => [claimId, Date.parse(fireAt) - T]);
    },
    async restart(nowMs) {
      await stop();
      return startServer({ at: nowMs, place, ...options });
    },
  };
}
