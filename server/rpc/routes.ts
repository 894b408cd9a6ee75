import type { DescMethod, DescService } from "@bufbuild/protobuf";
import type { ConnectRouter, MethodImpl, ServiceImpl } from "@connectrpc/connect";
import { AdminService } from "../../gen/tocsin/v1/admin_service_pb.js";
import { ConsoleService } from "../../gen/tocsin/v1/console_service_pb.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import type { Engine } from "../engine/engine.js";
import { type Handler, withPublicView } from "./auth/public-callers.js";
import { jsonOptionsFor } from "./connect-options.js";
import { toConnectError } from "./errors.js";
import { adminService } from "./services/admin-service.js";
import { consoleService } from "./services/console-service.js";
import { fireService } from "./services/fire-service.js";
import { jobService } from "./services/job-service.js";
import { schedulerService } from "./services/scheduler-service.js";

/** Tocsin's services, for a Connect router. `onFault` hears of errors that are no fault of the caller. */
export function tocsinRoutes(engine: Engine, onFault: (error: unknown) => void): (router: ConnectRouter) => void {
  return (router) => {
    const add = <Service extends DescService>(service: Service, implementation: ServiceImpl<Service>): void => {
      const handlers = implementation as Record<string, Handler>;
      for (const method of service.methods) {
        const wrap = method.methodKind === "unary" ? unary : streaming;
        const handler = wrap(
          withPublicView(method, handlers[method.localName] as Handler),
          onFault,
        ) as MethodImpl<DescMethod>;
        router.rpc(method, handler, { jsonOptions: jsonOptionsFor(method.input) });
      }
    };
    add(SchedulerService, schedulerService(engine));
    add(FireService, fireService(engine));
    add(JobService, jobService(engine));
    add(ConsoleService, consoleService(engine));
    add(AdminService, adminService(engine));
  };
}

function unary(handler: Handler, onFault: (error: unknown) => void): Handler {
  return async (request, context) => {
    try {
      return await handler(request, context);
    } catch (error) {
      throw toConnectError(error, onFault);
    }
  };
}

function streaming(handler: Handler, onFault: (error: unknown) => void): Handler {
  return async function* (request, context) {
    try {
      yield* handler(request, context) as AsyncIterable<unknown>;
    } catch (error) {
      throw toConnectError(error, onFault);
    }
    // A stream that was cut off, as by a revoked token, must not look complete.
    context.signal.throwIfAborted();
  };
}
