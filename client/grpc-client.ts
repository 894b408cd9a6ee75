import { createRequire } from "node:module";
import {
  create,
  type DescMessage,
  type DescService,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import type * as grpc from "@grpc/grpc-js";
import { parseAddress } from "./address.js";

interface UnaryMethod<Request, Response> {
  (request: Request, callback: grpc.requestCallback<Response>): grpc.ClientUnaryCall;
  (
    request: Request,
    metadataOrOptions: grpc.Metadata | grpc.CallOptions,
    callback: grpc.requestCallback<Response>,
  ): grpc.ClientUnaryCall;
  (
    request: Request,
    metadata: grpc.Metadata,
    options: grpc.CallOptions,
    callback: grpc.requestCallback<Response>,
  ): grpc.ClientUnaryCall;
}

interface StreamMethod<Request, Response> {
  (request: Request, metadataOrOptions?: grpc.Metadata | grpc.CallOptions): grpc.ClientReadableStream<Response>;
  (request: Request, metadata: grpc.Metadata, options: grpc.CallOptions): grpc.ClientReadableStream<Response>;
}

type GrpcMethod<M> = M extends { input: infer I extends DescMessage; output: infer O extends DescMessage }
  ? M extends { methodKind: "unary" }
    ? UnaryMethod<MessageInitShape<I>, MessageShape<O>>
    : StreamMethod<MessageInitShape<I>, MessageShape<O>>
  : never;

/** A stock @grpc/grpc-js client, with a typed method for each RPC of the service. */
export type GrpcClient<S extends DescService> = grpc.Client & {
  [Name in keyof S["method"]]: GrpcMethod<S["method"][Name]>;
};

/** Loaded on first use, so that programs on the default transport do not pay for it at start-up. */
export function loadGrpc(): typeof grpc {
  return createRequire(import.meta.url)("@grpc/grpc-js");
}

/**
 * Builds a callback-style @grpc/grpc-js client from a generated service descriptor.
 * The address is as for `createClient`. Credentials default to TLS for `https://`, else to none.
 */
export function createGrpcClient<S extends DescService>(
  service: S,
  address?: string,
  credentials?: grpc.ChannelCredentials,
  options?: grpc.ClientOptions,
): GrpcClient<S> {
  const { makeClientConstructor, credentials: stock } = loadGrpc();
  const { grpcTarget, tls } = parseAddress(address);
  const methods = service.methods.map(({ localName, name, methodKind, input, output }) => [
    localName,
    {
      path: `/${service.typeName}/${name}`,
      requestStream: methodKind === "client_streaming" || methodKind === "bidi_streaming",
      responseStream: methodKind === "server_streaming" || methodKind === "bidi_streaming",
      requestSerialize: (request: MessageInitShape<DescMessage>) =>
        Buffer.from(toBinary(input, create(input, request))),
      responseDeserialize: (bytes: Buffer) => fromBinary(output, bytes),
    },
  ]);
  const Client = makeClientConstructor(Object.fromEntries(methods), service.typeName);
  const client = new Client(grpcTarget, credentials ?? (tls ? stock.createSsl() : stock.createInsecure()), options);
  return client as unknown as GrpcClient<S>;
}
