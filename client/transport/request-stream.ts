import {
  create,
  type DescMessage,
  type DescMethod,
  type DescMethodBiDiStreaming,
  type DescMethodUnary,
  type Message,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { Code, ConnectError, type Transport, type UnaryResponse } from "@connectrpc/connect";
import { type AckStreamResponse, FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { type ArmStreamResponse, SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";

// Carries unary Arm and Ack calls on ArmStream and AckStream, which spares each an HTTP/2 stream of its own.
//
// A stream is opened when one call closely follows another, and is used once the server has said that it is live.
// Until then calls stay unary, so a server or a proxy that cannot stream delays and fails nothing. A stream is retired
// when it is idle, so that it keeps no process alive, and when the token changes: it then takes no more calls, and
// ends once it has answered those that it has.

const IDLE_MS = 100;
/** How long a retired stream has to end by itself, once nobody waits on it. */
const END_GRACE_MS = 1000;
/** How long calls stay unary after a stream failed to open: in an outage, and for any other reason. */
const OUTAGE_PAUSE_MS = 1000;
const REFUSAL_PAUSE_MS = 60_000;
/** The server works on no more at once. */
const MAX_OPEN = 32;
/** A larger request would hold up those behind it. */
const MAX_REQUEST_BYTES = 1024 * 1024;
/** The number of `request` in both streams' messages. */
const REQUEST_FIELD = 2;
/** With these a server ends a stream that it cannot read on, having run none of the unanswered requests. */
const REFUSALS = [Code.InvalidArgument, Code.ResourceExhausted, Code.Unauthenticated, Code.PermissionDenied];

type Answer = ArmStreamResponse | AckStreamResponse;

interface Call {
  method: DescMethodUnary;
  /** The encoded request. */
  bytes: Uint8Array;
  traceparent: string | undefined;
  signal: AbortSignal | undefined;
  timeoutMs: number | undefined;
  /** Makes the same call as a unary one. */
  sendAlone(timeoutMs: number | undefined): Promise<UnaryResponse>;
}

interface OpenCall {
  answer(response: Message): void;
  fail(error: ConnectError): void;
  sendAlone(): void;
}

/** The transport, with its Arm and Ack calls on streams whenever that pays. It must be able to stream both ways. */
export function withRequestStreams(transport: Transport): Transport {
  const lanes = new Map<DescMethod, Lane>([
    [SchedulerService.method.arm, new Lane(transport, SchedulerService.method.armStream)],
    [FireService.method.ack, new Lane(transport, FireService.method.ackStream)],
  ]);
  const unary = (...[method, signal, timeoutMs, header, input, values]: Parameters<Transport["unary"]>) => {
    const sendAlone = (leftMs: number | undefined) => transport.unary(method, signal, leftMs, header, input, values);
    const lane = lanes.get(method);
    if (!lane || signal?.aborted) return sendAlone(timeoutMs);
    const { authorization, traceparent, ...others } = header ? Object.fromEntries(new Headers(header)) : ({} as never);
    // A request on a stream has no place for other headers.
    if (Object.keys(others).length > 0) return sendAlone(timeoutMs);
    const stream = lane.streamFor(authorization);
    const bytes = stream && encoded(method.input, input);
    if (!stream || !bytes) return sendAlone(timeoutMs).finally(() => lane.touch());
    return stream.send({ method, bytes, traceparent, signal, timeoutMs, sendAlone });
  };
  return { unary: unary as Transport["unary"], stream: (...call) => transport.stream(...call) };
}

/** Nothing if the request is too large or cannot be encoded, which on a stream would fail the other calls too. */
function encoded(schema: DescMessage, input: MessageInitShape<DescMessage>): Uint8Array | undefined {
  try {
    const bytes = toBinary(schema, create(schema, input));
    return bytes.length <= MAX_REQUEST_BYTES ? bytes : undefined;
  } catch {
    return undefined;
  }
}

/** Decides when one RPC's calls get a stream. */
class Lane {
  readonly #transport: Transport;
  readonly #method: DescMethodBiDiStreaming;
  #stream: RequestStream | undefined;
  #usedAtMs = Number.NEGATIVE_INFINITY;
  #pausedUntilMs = 0;

  constructor(transport: Transport, method: DescMethodBiDiStreaming) {
    this.#transport = transport;
    this.#method = method;
  }

  /** The stream for a call that starts now, if one is ready for it. */
  streamFor(authorization: string | undefined): RequestStream | undefined {
    if (this.#stream?.authorization !== authorization) this.#stream?.retire();
    if (this.#stream?.isRetired) this.#stream = undefined;
    const nowMs = performance.now();
    if (!this.#stream && nowMs - this.#usedAtMs < IDLE_MS && nowMs >= this.#pausedUntilMs) {
      this.#stream = new RequestStream(this.#transport, this.#method, authorization, ({ code }) => {
        this.#pausedUntilMs = performance.now() + (code === Code.Unavailable ? OUTAGE_PAUSE_MS : REFUSAL_PAUSE_MS);
      });
    }
    this.touch();
    return this.#stream?.hasRoom ? this.#stream : undefined;
  }

  /** Notes that a call has started, or that a unary one has ended. */
  touch(): void {
    this.#usedAtMs = performance.now();
    this.#stream?.keepOpen();
  }
}

/** One ArmStream or AckStream, from its opening to its end. */
class RequestStream {
  readonly authorization: string | undefined;
  readonly #method: DescMethodBiDiStreaming;
  readonly #open = new Map<number, OpenCall>();
  readonly #unsent: Message[] = [];
  readonly #cancel = new AbortController();
  readonly #idle = setTimeout(() => this.#open.size === 0 && this.retire(), IDLE_MS).unref();
  #state: "opening" | "live" | "retired" = "opening";
  #lastId = 0;
  #wakeSender = (): void => {};

  constructor(
    transport: Transport,
    method: DescMethodBiDiStreaming,
    authorization: string | undefined,
    onUnopened: (error: ConnectError) => void,
  ) {
    this.authorization = authorization;
    this.#method = method;
    this.#receive(transport, onUnopened);
  }

  get isRetired(): boolean {
    return this.#state === "retired";
  }

  get hasRoom(): boolean {
    return this.#state === "live" && this.#open.size < MAX_OPEN;
  }

  send({ method, bytes, traceparent, signal, timeoutMs = 0, sendAlone }: Call): Promise<UnaryResponse> {
    this.#lastId = (this.#lastId + 1) >>> 0;
    const id = this.#lastId;
    const endMs = performance.now() + timeoutMs;
    return new Promise((resolve, reject) => {
      const close = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", onAbort);
        this.#open.delete(id);
        if (this.#open.size === 0) this.#onQuiet();
      };
      const fail = (error: ConnectError): void => {
        close();
        reject(error);
      };
      // The server still counts an abandoned request as open, and may be stuck, so later calls get another stream.
      const abandon = (error: ConnectError): void => {
        this.retire();
        fail(error);
      };
      const onAbort = (): void => abandon(ConnectError.from(signal?.reason, Code.Canceled));
      const onTimeout = (): void => abandon(new ConnectError("the operation timed out", Code.DeadlineExceeded));
      const timer = timeoutMs > 0 ? setTimeout(onTimeout, timeoutMs) : undefined;
      signal?.addEventListener("abort", onAbort);
      this.#open.set(id, {
        fail,
        answer(message) {
          close();
          resolve({
            stream: false,
            service: method.parent,
            method,
            message,
            header: new Headers(),
            trailer: new Headers(),
          });
        },
        sendAlone() {
          close();
          resolve(sendAlone(timeoutMs > 0 ? Math.max(Math.ceil(endMs - performance.now()), 1) : 0));
        },
      });

      // Given as raw bytes, the request is not encoded a second time.
      const message: Message = create(this.#method.input, { id, traceparent });
      const data = new BinaryWriter().bytes(bytes).finish();
      message.$unknown = [{ no: REQUEST_FIELD, wireType: WireType.LengthDelimited, data }];
      this.#unsent.push(message);
      this.#wakeSender();
    });
  }

  keepOpen(): void {
    if (!this.isRetired) this.#idle.refresh();
  }

  retire(): void {
    if (this.isRetired) return;
    this.#state = "retired";
    clearTimeout(this.#idle);
    this.#wakeSender();
    if (this.#open.size === 0) this.#onQuiet();
  }

  /** Nobody waits on the stream any more. */
  #onQuiet(): void {
    if (this.isRetired) setTimeout(() => this.#cancel.abort(), END_GRACE_MS).unref();
    else this.#idle.refresh();
  }

  async *#requests(): AsyncIterable<Message> {
    while (!this.isRetired || this.#unsent.length > 0) {
      const message = this.#unsent.shift();
      if (message) yield message;
      else await new Promise<void>((resolve) => (this.#wakeSender = resolve));
    }
  }

  async #receive(transport: Transport, onUnopened: (error: ConnectError) => void): Promise<void> {
    const { authorization } = this;
    let error = new ConnectError("the server ended the stream", Code.Unavailable);
    try {
      const header = authorization === undefined ? undefined : { authorization };
      const { message } = await transport.stream(this.#method, this.#cancel.signal, 0, header, this.#requests());
      for await (const { id, outcome } of message as AsyncIterable<Answer>) {
        if (this.#state === "opening") this.#state = "live";
        const call = this.#open.get(id);
        if (outcome.case === "response") call?.answer(outcome.value);
        else if (outcome.case === "error") call?.fail(new ConnectError(outcome.value.message, outcome.value.code));
      }
    } catch (reason) {
      error = ConnectError.from(reason);
    }
    if (this.#state === "opening") onUnopened(error);
    this.#unsent.length = 0;
    this.retire();
    // Sent alone, the request at fault gets its error and the others their answers.
    const isRefusal = REFUSALS.includes(error.code);
    for (const call of this.#open.values()) {
      if (isRefusal) call.sendAlone();
      else call.fail(new ConnectError(error.rawMessage, Code.Unavailable, undefined, undefined, error.cause));
    }
  }
}
