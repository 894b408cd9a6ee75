import type { DescMethod, DescMethodUnary, Message } from "@bufbuild/protobuf";
import { Code, ConnectError, createClient, type HandlerContext, type Transport } from "@connectrpc/connect";
import { targetTopic } from "../../../core/targets.js";
import { ConsoleService, type GetSessionResponse, Role } from "../../../gen/tocsin/v1/console_service_pb.js";
import type { Fire } from "../../../gen/tocsin/v1/fire_pb.js";
import { FireService, type Target, type WatchRequest } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { type ApplyJobsRequest, JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { authorized, type Handler } from "../auth/authorize.js";
import { isPublicFire } from "../auth/public-view.js";
import { ROLE_MESSAGES, roleOf } from "../auth/roles.js";
import { traceparentOf } from "../messages/traceparent.js";
import { HEARTBEAT_MS } from "../services/stream-fires.js";

// Makes a browser's call again, as the app. Only the decoded message and the trace context go to Tocsin, and only
// messages and vetted errors come back, so no header crosses in either direction. The app's token may do everything,
// which is why the role and the public view are applied here, by the code that the sidecar uses.

const TARGETS_PER_PAGE = 1000;

/** With these codes Tocsin speaks of the request. With the others it, or the way to it, speaks of the installation. */
const ABOUT_THE_REQUEST = [
  Code.InvalidArgument,
  Code.NotFound,
  Code.FailedPrecondition,
  Code.Aborted,
  Code.ResourceExhausted,
];
/** A refused topic or name is reported under its field. A refused token or Host is not. */
const STARTS_WITH_FIELD = /^[\w.[\]]+: /;

/** These can outlast the client's default timeout: a dry run takes as long as its job may, and a recovery has no bound. */
const LONG_CALLS: readonly DescMethod[] = [JobService.method.simulateJob, FireService.method.recoverFires];

type Fires = { fires: Fire[] };

/** Gives each RPC's implementation. `onError` hears the causes that the browser is not told. */
export function createRelay(transport: Transport, onError: (error: unknown) => void): (method: DescMethod) => Handler {
  const fires = createClient(FireService, transport);

  function failure(reason: unknown, signal?: AbortSignal): ConnectError {
    if (signal?.aborted) return ConnectError.from(signal.reason, Code.Canceled);
    const { code, rawMessage } = ConnectError.from(reason);
    const isAboutRequest =
      ABOUT_THE_REQUEST.includes(code) || (code === Code.PermissionDenied && STARTS_WITH_FIELD.test(rawMessage));
    if (isAboutRequest) return new ConnectError(rawMessage, code);
    onError(reason);
    const hidden = (what: string, as: Code) => new ConnectError(`${what}; the app's log has the cause`, as);
    // Passed on as it is, this would look like the end of the user's own sign-in.
    if (code === Code.Unauthenticated) return hidden("Tocsin does not accept this app's token", Code.Unavailable);
    if (code === Code.PermissionDenied) return hidden("Tocsin does not let this app make the call", code);
    if (code === Code.Internal) return hidden("internal error", code);
    return hidden("Tocsin is unavailable", Code.Unavailable);
  }

  async function unary(method: DescMethod, request: Message, context: HandlerContext): Promise<Message> {
    const traceparent = traceparentOf(context);
    const timeoutMs = LONG_CALLS.includes(method) ? 0 : undefined;
    const { signal } = context;
    try {
      const header = traceparent ? { traceparent } : undefined;
      return (await transport.unary(method as DescMethodUnary, signal, timeoutMs, header, request)).message;
    } catch (error) {
      throw failure(error, signal);
    }
  }

  async function getSession(request: Message, context: HandlerContext): Promise<GetSessionResponse> {
    const session = (await unary(ConsoleService.method.getSession, request, context)) as GetSessionResponse;
    const role = ROLE_MESSAGES[roleOf(context)];
    if (session.role === Role.PUBLIC && role !== Role.PUBLIC) {
      throw failure(new ConnectError("the sidecar needs a token: give createClient a tokenFile", Code.Unauthenticated));
    }
    // The sidecar's credentials are the app's business, and the screens must not ask the user for them.
    return { ...session, role, tokenRequired: false, clientCertificateRequired: false };
  }

  /** The builder asks so whether a lost save arrived. A real one would get past rules about PutJob and DeleteJob. */
  async function applyJobs(request: ApplyJobsRequest, context: HandlerContext): Promise<Message> {
    if (request.validateOnly) return unary(JobService.method.applyJobs, request, context);
    throw new ConnectError("ApplyJobs is served only with validateOnly: use PutJob", Code.Unimplemented);
  }

  async function* watch(request: WatchRequest, context: HandlerContext): AsyncIterable<Fires> {
    const { signal } = context;
    try {
      const messages = fires.watch(request, { signal });
      yield* roleOf(context) === "public" ? withoutHiddenFires(messages) : messages;
    } catch (error) {
      throw failure(error, signal);
    }
  }

  async function readTargets(topics: readonly string[]): Promise<Target[]> {
    const found: Target[] = [];
    let pageToken = "";
    do {
      const page = await fires.listTargets({ pageSize: TARGETS_PER_PAGE, pageToken }).catch((error: unknown) => {
        throw failure(error);
      });
      found.push(...page.targets.filter(({ name }) => topics.includes(targetTopic(name))));
      pageToken = page.nextPageToken;
    } while (pageToken !== "" && found.length < topics.length);
    return found;
  }

  function implementationOf(method: DescMethod): Handler {
    if (method === ConsoleService.method.getSession) return getSession;
    if (method === JobService.method.applyJobs) return applyJobs;
    if (method === FireService.method.watch) return watch;
    return (request, context) => unary(method, request, context);
  }

  return (method) => authorized(method, implementationOf(method), readTargets);
}

/**
 * The public must not learn when a hidden fire happens, either from an emptied message or from a heartbeat that it
 * put off. So after the first message, Tocsin's empty ones are dropped, and the heartbeat is kept here.
 */
async function* withoutHiddenFires(messages: AsyncIterable<Fires>): AsyncIterable<Fires> {
  const iterator = messages[Symbol.asyncIterator]();
  async function nextShown(): Promise<Fires | undefined> {
    for (let next = await iterator.next(); !next.done; next = await iterator.next()) {
      const fires = next.value.fires.filter(isPublicFire);
      if (fires.length > 0) return { fires };
    }
    return undefined;
  }

  if ((await iterator.next()).done) return;
  const heartbeat: Fires = { fires: [] };
  yield heartbeat;
  for (let shown = nextShown(); ; ) {
    let timer: NodeJS.Timeout | undefined;
    const quiet = new Promise<Fires>((resolve) => {
      timer = setTimeout(resolve, HEARTBEAT_MS, heartbeat);
    });
    const message = await Promise.race([shown, quiet]).finally(() => clearTimeout(timer));
    if (message === undefined) return;
    yield message;
    if (message !== heartbeat) shown = nextShown();
  }
}
