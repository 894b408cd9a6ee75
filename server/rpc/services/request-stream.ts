import type { DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { Code, ConnectError, createContextKey, type HandlerContext } from "@connectrpc/connect";
import type { UnaryHandler } from "../auth/authorize.js";
import type { HeldRequest } from "../requests/admission.js";
import { INTAKE, type Intake, realRequest } from "../requests/checked-handler.js";

// Serves ArmStream and AckStream, which carry many calls of a unary RPC on one stream. A reader takes requests off the
// stream and starts the unary RPC's own handler for each, in order, without waiting for the one before. Answers are
// sent as they become ready. The reader pauses while MAX_OPEN requests are running or their answers are unsent, and
// HTTP/2's flow control passes that on to the client. However the stream comes to an end, the reader stops first and
// all that it started is answered, so a request with no answer before the stream's status was never run.

const MAX_OPEN = 32;

/** Hears of each call as it ends, with no method if its path names none, and no code if it succeeded. */
export type CallListener = (method: HandlerContext["method"] | undefined, code: Code | undefined) => void;

/** What these streams need of the listener that serves them. */
export interface StreamHost {
  /** Aborts when the listener starts to close. */
  closing: AbortSignal;
  onCall?: CallListener;
}

export const STREAM_HOST = createContextKey<StreamHost | undefined>(undefined, { description: "the listener" });

interface StreamedRequest<Method extends DescMethodUnary> {
  id: number;
  request?: MessageShape<Method["input"]>;
  traceparent?: string;
}

interface StreamedAnswer<Method extends DescMethodUnary> {
  id?: number;
  outcome?:
    | { case: "response"; value: MessageInitShape<Method["output"]> }
    | { case: "error"; value: { code: Code; message: string } };
}

/** The handler of a stream of calls to `method`. `handle` is that method's handler, with its authorisation. */
export function requestStream<Method extends DescMethodUnary>(method: Method, handle: UnaryHandler) {
  return async function* (
    requests: AsyncIterable<StreamedRequest<Method>>,
    { signal, values }: HandlerContext,
  ): AsyncGenerator<StreamedAnswer<Method>> {
    const host = values.get(STREAM_HOST);
    // Another server decides access call by call, and would see only the opening of the stream.
    if (!host) throw new ConnectError(`this server takes each ${method.name} as a call of its own`, Code.Unimplemented);
    const { closing, onCall } = host;
    const ready: StreamedAnswer<Method>[] = [];
    let open = 0;
    let end: { error?: unknown } | undefined;
    let wakeReader = (): void => {};
    let wakeWriter = (): void => {};

    function stop(error?: unknown): void {
      end ??= { error };
      wakeReader();
      wakeWriter();
    }

    async function run({ id, request, traceparent }: StreamedRequest<Method>, held?: HeldRequest): Promise<void> {
      const requestHeader = { get: (name: string) => (name === "traceparent" && traceparent) || null };
      try {
        if (!request)
          throw new ConnectError(`request: is not set; give the ${method.input.name}`, Code.InvalidArgument);
        const response = await handle(request as never, { values, requestHeader });
        ready.push({ id, outcome: { case: "response", value: response as MessageInitShape<Method["output"]> } });
        onCall?.(method, undefined);
      } catch (reason) {
        const { code, rawMessage } = ConnectError.from(reason);
        ready.push({ id, outcome: { case: "error", value: { code, message: rawMessage } } });
        onCall?.(method, code);
      }
      held?.release();
      wakeWriter();
    }

    function start(message: StreamedRequest<Method>, intake: Intake): void {
      const request = realRequest(message, intake);
      if (end) return;
      const { held } = intake;
      intake.held = undefined;
      open++;
      run(request, held);
    }

    /** After the end it reads on and drops what comes, since a stream with unread bytes is never freed. */
    async function read(): Promise<void> {
      const intake = values.get(INTAKE) ?? {};
      for await (const message of requests) {
        start(message, intake);
        // The wait comes before the next request is read, which would meanwhile keep others from their turn.
        while (open >= MAX_OPEN && !end) await new Promise<void>((resolve) => (wakeReader = resolve));
      }
    }

    // The signal also aborts when the caller's token is revoked.
    const onAbort = (): void => stop(signal.reason);
    const onClosing = (): void => stop(new ConnectError("the server is stopping; try again", Code.Unavailable));
    signal.addEventListener("abort", onAbort);
    closing.addEventListener("abort", onClosing);
    if (signal.aborted) onAbort();
    if (closing.aborted) onClosing();
    try {
      read().then(() => stop(), stop);
      if (!end) yield {};
      while (!end || open > 0) {
        const answer = ready.shift();
        if (answer) {
          yield answer;
          open--;
          wakeReader();
        } else await new Promise<void>((resolve) => (wakeWriter = resolve));
      }
      if (end.error) throw end.error;
    } finally {
      stop();
      signal.removeEventListener("abort", onAbort);
      closing.removeEventListener("abort", onClosing);
    }
  };
}
