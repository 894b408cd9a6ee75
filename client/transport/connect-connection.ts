import { type DescMessage, type DescMethod, type Message, toBinary } from "@bufbuild/protobuf";
import { Code, ConnectError, type Interceptor } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { type Address, unreachable } from "./address.js";
import { type Connection, READ_MAX_BYTES } from "./connection.js";
import { Http2Sessions } from "./http2-sessions.js";
import { callQuickly } from "./quick-call.js";

const QUICK_METHODS = new Set<DescMethod>([
  SchedulerService.method.arm,
  FireService.method.ack,
  JobService.method.putJob,
  JobService.method.putJobs,
]);

/** connect-node over one HTTP/2 connection. */
export function openConnectConnection(address: Address): Connection {
  const sessionManager = new Http2Sessions(address);
  const general = createGrpcTransport({
    baseUrl: address.baseUrl,
    sessionManager,
    acceptCompression: [],
    readMaxBytes: READ_MAX_BYTES,
    interceptors: [reportOutages(address)],
  });
  const unanswered = (cause: ConnectError): ConnectError => unreachable(address, cause);
  return {
    transport: {
      stream: general.stream,
      unary(method, signal, timeoutMs, header, input, values) {
        if (!QUICK_METHODS.has(method)) return general.unary(method, signal, timeoutMs, header, input, values);
        const headers = header ? Object.fromEntries(new Headers(header)) : {};
        return callQuickly(sessionManager, { method, input, headers, signal, timeoutMs, unreachable: unanswered });
      },
    },
    drop: (why) => sessionManager.drop(why),
  };
}

/**
 * connect-node gives a broken connection one of several codes, among them invalid_argument for a message that
 * was cut short. Callers need one code that means "try again".
 */
function reportOutages(address: Address): Interceptor {
  return (next) => async (request) => {
    let lastSent = request.stream ? undefined : request.message;
    let inputFailed = false;
    /** Tells the faults of the caller's own requests from those of the connection. */
    async function* noting(messages: AsyncIterable<Message>): AsyncIterable<Message> {
      const iterator = messages[Symbol.asyncIterator]();
      for (;;) {
        const { done, value } = await iterator.next().catch((reason) => {
          inputFailed = true;
          throw reason;
        });
        if (done) return;
        lastSent = value;
        yield value;
      }
    }
    const rethrow = (reason: unknown): never => {
      const error = ConnectError.from(reason);
      const answered = !error.metadata.keys().next().done;
      const ours =
        inputFailed ||
        error.code === Code.ResourceExhausted ||
        (error.code === Code.Internal && !canEncode(request.method.input, lastSent));
      throw answered || ours || request.signal.aborted ? error : unreachable(address, error);
    };
    async function* guard<T>(messages: AsyncIterable<T>): AsyncIterable<T> {
      try {
        yield* messages;
      } catch (reason) {
        rethrow(reason);
      }
    }
    const response = await next(request.stream ? { ...request, message: noting(request.message) } : request).catch(
      rethrow,
    );
    return response.stream ? { ...response, message: guard(response.message) } : response;
  };
}

function canEncode(schema: DescMessage, message: Message | undefined): boolean {
  try {
    if (message) toBinary(schema, message);
    return true;
  } catch {
    return false;
  }
}
