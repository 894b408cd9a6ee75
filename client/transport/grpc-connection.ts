import { Readable, type Writable } from "node:stream";
import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import type * as grpc from "@grpc/grpc-js";
import { type Address, unreachable } from "./address.js";
import { type Connection, PING_INTERVAL_MS, PING_TIMEOUT_MS, READ_MAX_BYTES, WINDOW_BYTES } from "./connection.js";
import { channelSecurity, loadGrpc } from "./grpc-client.js";

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.keepalive_time_ms": PING_INTERVAL_MS,
  "grpc.keepalive_timeout_ms": PING_TIMEOUT_MS,
  "grpc.max_receive_message_length": READ_MAX_BYTES,
  "grpc-node.flow_control_window": WINDOW_BYTES,
  // With the shared pool, a new channel would pick up the socket that was just dropped.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_http_proxy": 0,
};

type HeadersInit = ConstructorParameters<typeof Headers>[0];

const pathOf = (method: DescMethod): string => `/${method.parent.typeName}/${method.name}`;
const deadlineIn = (timeoutMs = 0): grpc.CallOptions => (timeoutMs > 0 ? { deadline: Date.now() + timeoutMs } : {});

function copyMetadata(metadata: grpc.Metadata, headers: Headers): Headers {
  for (const [name, values] of Object.entries(metadata.toJSON())) {
    for (const value of values) headers.append(name, typeof value === "string" ? value : value.toString("base64"));
  }
  return headers;
}

/** A Connect transport over a stock @grpc/grpc-js channel. */
export function openGrpcConnection(address: Address): Connection {
  const { Client, Metadata, connectivityState, status } = loadGrpc();
  const openCalls = new Set<(reason: ConnectError) => void>();
  let client: grpc.Client | undefined;

  function closeChannel(): void {
    client?.close();
    client = undefined;
  }

  function channel(): grpc.Client {
    // A failed channel refuses calls until its own backoff ends, even if the server is back by now.
    if (client?.getChannel().getConnectivityState(false) === connectivityState.TRANSIENT_FAILURE) closeChannel();
    if (!client) {
      const [credentials, tlsOptions] = channelSecurity(address);
      client = new Client(address.grpcTarget, credentials, { ...CHANNEL_OPTIONS, ...tlsOptions });
    }
    return client;
  }

  function toMetadata(headers: HeadersInit): grpc.Metadata {
    const metadata = new Metadata();
    for (const [name, value] of new Headers(headers)) {
      metadata.add(name, name.endsWith("-bin") ? Buffer.from(value, "base64") : value);
    }
    return metadata;
  }

  /** Ties a call to its signal and to `drop`, and collects its metadata. */
  function follow(call: grpc.ClientUnaryCall | grpc.ClientReadableStream<unknown>, signal: AbortSignal | undefined) {
    const header = new Headers();
    const trailer = new Headers();
    let cancelReason: ConnectError | undefined;
    const cancel = (reason: ConnectError): void => {
      cancelReason ??= reason;
      // This resets the call's stream, which is safe only in a turn of its own: see Http2Sessions.
      setImmediate(() => call.cancel());
    };
    const onAbort = (): void => cancel(ConnectError.from(signal?.reason, Code.Canceled));
    openCalls.add(cancel);
    signal?.addEventListener("abort", onAbort);
    if (signal?.aborted) {
      onAbort();
      // It has no stream yet, and must not get one.
      call.cancel();
    }
    const started = new Promise<void>((resolve) => {
      call.on("metadata", (metadata: grpc.Metadata) => {
        copyMetadata(metadata, header);
        resolve();
      });
      call.on("status", ({ metadata }: grpc.StatusObject) => {
        copyMetadata(metadata, trailer);
        openCalls.delete(cancel);
        signal?.removeEventListener("abort", onAbort);
        resolve();
      });
    });
    const explain = ({ code, details, metadata }: grpc.StatusObject): ConnectError => {
      if (cancelReason) return cancelReason;
      const error = new ConnectError(details, code as number, copyMetadata(metadata, new Headers()));
      const answered = !error.metadata.keys().next().done;
      const broken = [Code.Unavailable, Code.Canceled].includes(error.code) || details.includes("RST_STREAM");
      return broken && !answered ? unreachable(address, error) : error;
    };
    return { header, trailer, started, explain };
  }

  const transport: Transport = {
    unary: (method, signal, timeoutMs, headers, input) =>
      new Promise((resolve, reject) => {
        const call = channel().makeUnaryRequest(
          pathOf(method),
          (request) => Buffer.from(toBinary(method.input, request)),
          (bytes) => fromBinary(method.output, bytes),
          create(method.input, input),
          toMetadata(headers),
          deadlineIn(timeoutMs),
          (error, message) => {
            if (message) resolve({ stream: false, service: method.parent, method, header, trailer, message });
            else if (error) reject(explain(error));
          },
        );
        const { header, trailer, explain } = follow(call, signal);
      }),

    async stream(method, signal, timeoutMs, headers, input) {
      const path = pathOf(method);
      const encode = (request: MessageInitShape<DescMessage>) =>
        Buffer.from(toBinary(method.input, create(method.input, request as never)));
      const decode = (bytes: Buffer) => fromBinary(method.output, bytes);
      const options = [toMetadata(headers), deadlineIn(timeoutMs)] as const;
      let failure: ConnectError | undefined;
      let call: grpc.ClientReadableStream<ReturnType<typeof decode>>;
      if (method.methodKind === "bidi_streaming") {
        const duplex = channel().makeBidiStreamRequest(path, encode, decode, ...options);
        Readable.from(input)
          .on("error", (reason) => {
            failure ??= ConnectError.from(reason);
            setImmediate(() => duplex.cancel());
          })
          .pipe(duplex as Writable);
        call = duplex;
      } else {
        const { value } = await input[Symbol.asyncIterator]().next();
        call = channel().makeServerStreamRequest(path, encode, decode, value, ...options);
      }
      const { header, trailer, started, explain } = follow(call, signal);
      // The status tells how the call ended: "error" may come before anyone reads, and again from the iterator.
      call.on("error", () => {});
      call.on("status", (ended: grpc.StatusObject) => {
        if (ended.code !== status.OK) failure ??= explain(ended);
      });
      async function* messages() {
        try {
          if (!failure) yield* call;
        } catch (error) {
          failure ??= ConnectError.from(error);
        }
        if (failure) throw failure;
      }
      await started;
      return { stream: true, service: method.parent, method, header, trailer, message: messages() };
    },
  };

  return {
    transport,
    drop(why) {
      for (const cancel of openCalls) cancel(unreachable(address, new ConnectError(why)));
      closeChannel();
    },
  };
}
