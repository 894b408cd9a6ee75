import type { DescMethod, DescService } from "@bufbuild/protobuf";
import { Code, ConnectError, type ConnectRouter, type MethodImpl } from "@connectrpc/connect";
import { type ErrorCode, TocsinError } from "../../core/errors.js";
import { ScheduleError } from "../../core/schedule/index.js";
import { AdminService } from "../../gen/tocsin/v1/admin_service_pb.js";
import { ConsoleService } from "../../gen/tocsin/v1/console_service_pb.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import type { Engine } from "../engine/engine.js";
import { authorized, type Handler, type UnaryHandler } from "./auth/authorize.js";
import { connectOptions } from "./connect-options.js";
import { pactTargetOf } from "./messages/target.js";
import { Admission } from "./requests/admission.js";
import { INTAKE, realRequest, withRequestChecks } from "./requests/checked-handler.js";
import { adminService } from "./services/admin-service.js";
import { consoleService } from "./services/console-service.js";
import { fireService } from "./services/fire-service.js";
import { jobService } from "./services/job-service.js";
import { mergedPuts } from "./services/merged-puts.js";
import { requestStream } from "./services/request-stream.js";
import { schedulerService } from "./services/scheduler-service.js";

/** Adds RPCs to a Connect router. */
export interface Routes {
  /** `decodesInThread` is for a router without interceptors, which would not see a large request. */
  (router: ConnectRouter, options?: { decodesInThread: boolean }): void;
  /** Bounds the requests of every router that has these routes. */
  readonly admission?: Admission;
  /** The unary handlers that a listener may also call without the router: see listener/quick-calls.ts. */
  readonly quick?: ReadonlyMap<DescMethod, UnaryHandler>;
}

type OnFault = (error: unknown) => void;

/** Tocsin's services, for a Connect router. `onFault` hears of errors that are no fault of the caller. */
export function tocsinRoutes(engine: Engine, onFault: OnFault): Routes {
  const services = new Map<DescService, object>([
    [SchedulerService, schedulerService(engine)],
    [FireService, fireService(engine)],
    [JobService, jobService(engine)],
    [ConsoleService, consoleService(engine)],
    [AdminService, adminService(engine)],
  ]);
  const admission = new Admission();
  const { arm, armStream } = SchedulerService.method;
  const { ack, ackStream } = FireService.method;
  const { putJob, putJobs } = JobService.method;

  const readTargets = async (topics: readonly string[]) =>
    (await engine.targets.read(topics)).map((target) => ({ name: target.name, pact: pactTargetOf(target) }));

  /** Every request reaches its service through one of these, whichever way it came. */
  function handlerOf(method: DescMethod): Handler {
    const wrap = method.methodKind === "unary" ? unary : streaming;
    return wrap(authorized(method, implementationOf(method), readTargets), onFault);
  }

  function implementationOf(method: DescMethod): Handler {
    if (method === armStream) return requestStream(arm, handlerOf(arm) as UnaryHandler);
    if (method === putJobs) return mergedPuts(handlerOf(putJob) as UnaryHandler);
    if (method === ackStream) return requestStream(ack, handlerOf(ack) as UnaryHandler);
    return (services.get(method.parent) as Record<string, Handler>)[method.localName] as Handler;
  }

  function addTo(router: ConnectRouter, { decodesInThread = false } = {}): void {
    const { handlers } = router;
    const firstIndex = handlers.length;
    for (const method of [...services.keys()].flatMap(({ methods }) => methods)) {
      const handler = handlerOf(method);
      // A stream's implementation takes its requests one by one.
      const withRealRequest: Handler = (request, context) =>
        handler(realRequest(request, context.values.get(INTAKE)), context);
      const implementation = method.methodKind === "bidi_streaming" ? handler : withRealRequest;
      router.rpc(method, implementation as MethodImpl<DescMethod>, { jsonOptions: connectOptions.jsonOptions });
    }
    // A host's adapter serves whatever this list holds, so this is how the limits on requests reach its server too.
    handlers.push(...handlers.splice(firstIndex).map((one) => withRequestChecks(one, { admission, decodesInThread })));
  }

  return Object.assign(addTo, {
    admission,
    quick: new Map([arm, ack, putJob, putJobs].map((method) => [method, handlerOf(method) as UnaryHandler])),
  });
}

function unary(handler: Handler, onFault: OnFault): Handler {
  return async (request, context) => {
    try {
      return await handler(request, context);
    } catch (error) {
      throw toConnectError(error, onFault);
    }
  };
}

function streaming(handler: Handler, onFault: OnFault): Handler {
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

const CODES: Record<ErrorCode, Code> = {
  invalid_argument: Code.InvalidArgument,
  not_found: Code.NotFound,
  permission_denied: Code.PermissionDenied,
  failed_precondition: Code.FailedPrecondition,
  aborted: Code.Aborted,
  resource_exhausted: Code.ResourceExhausted,
  deadline_exceeded: Code.DeadlineExceeded,
  unavailable: Code.Unavailable,
};

/** The one place where errors become gRPC codes. What nobody expected goes to `onFault`, not to the caller. */
function toConnectError(error: unknown, onFault: OnFault): ConnectError {
  if (error instanceof ConnectError) return error;
  if (error instanceof TocsinError) return new ConnectError(error.message, CODES[error.code]);
  if (error instanceof ScheduleError) return new ConnectError(error.message, Code.InvalidArgument);
  onFault(error);
  return new ConnectError("internal error; the server's log has the cause", Code.Internal);
}
