import { once } from "node:events";
import { createServer } from "node:http";
import { fromJson, toJson } from "@bufbuild/protobuf";
import { createClient as createServiceClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { onTestFinished } from "vitest";
import { createClient } from "../../client/index.js";
import { silentLogger } from "../../core/logger.js";
import { AdminService } from "../../gen/tocsin/v1/admin_service_pb.js";
import { ConsoleService } from "../../gen/tocsin/v1/console_service_pb.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { createHandler, createScheduler, ManualClock, toNodeListener } from "../../host/index.js";
import { Tokens } from "../../server/rpc/auth/tokens.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { FULL_TOKEN, mountSecret, READ_TOKEN } from "../support/secrets.js";
import { T } from "../support/server.js";

const METHODS = [SchedulerService, FireService, JobService, ConsoleService, AdminService].flatMap((s) => s.methods);

export const pathOf = (name) => `/${METHODS.find((method) => method.name === name).parent.typeName}/${name}`;

/** Calls in protobuf JSON. A stream resolves once it is live, with a function that gives its next message. */
export function callerOver(transport, headers = {}) {
  return async (name, request = {}, options = {}) => {
    const method = METHODS.find((candidate) => candidate.name === name);
    const call = createServiceClient(method.parent, transport)[method.localName];
    const response = call(fromJson(method.input, request), { ...options, headers: { ...headers, ...options.headers } });
    if (method.methodKind === "unary") return toJson(method.output, await response);
    const messages = response[Symbol.asyncIterator]();
    await messages.next();
    return async () => toJson(method.output, (await messages.next()).value);
  };
}

export async function serve(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/** Puts a listener with tokens in front of the scheduler, as a sidecar has. */
async function sidecarOf(scheduler, { admitsPublic = false, ...clientOptions }) {
  const secret = mountSecret({ full: `${FULL_TOKEN}\ntenant topics=mine`, read: READ_TOKEN });
  const [full, read] = ["full", "read"].map((field) => ({ field, path: secret.path(field) }));
  const seen = [];
  const listener = await listen({
    address: parseListenAddress("127.0.0.1:0"),
    routes(router) {
      scheduler.routes(router);
      const noting = (handler) =>
        Object.assign((request) => {
          seen.push(request);
          return handler(request);
        }, handler);
      router.handlers.push(...router.handlers.splice(0).map(noting));
    },
    security: { tokens: new Tokens(full, read, { admitsPublic }) },
    isReady: () => true,
    logger: silentLogger,
  });
  const client = createClient({ address: listener.url, token: FULL_TOKEN, ...clientOptions });
  onTestFinished(async () => {
    await client.close();
    await listener.close();
  });
  return { client, listener, seen };
}

/** An app with the handler at /api/tocsin. By default its cookie is the caller's role. */
export async function startApp({ remote = undefined, middleware = (listener) => listener, ...options } = {}) {
  const scheduler = await createScheduler({ store: "memory", clock: new ManualClock(T) });
  onTestFinished(() => scheduler.close());
  const sidecar = remote && (await sidecarOf(scheduler, remote));
  const errors = [];
  const handler = createHandler(sidecar?.client ?? scheduler, {
    basePath: "/api/tocsin/",
    authorize: (request) => request.headers.get("cookie") ?? undefined,
    onError: (error) => errors.push(error),
    ...options,
  });
  const origin = await serve(middleware(toNodeListener(handler)));
  const baseUrl = `${origin}/api/tocsin`;
  return {
    scheduler,
    sidecar,
    errors,
    origin,
    baseUrl,
    direct: callerOver(scheduler.transport),
    as: (cookie, transportOptions = {}) =>
      callerOver(createConnectTransport({ baseUrl, ...transportOptions }), cookie && { cookie }),
    post: (name, body = "{}", headers = {}, init = {}) =>
      fetch(baseUrl + pathOf(name), {
        method: "POST",
        body,
        headers: { "content-type": "application/json", cookie: "write", ...headers },
        ...init,
      }),
  };
}
