import { createRequire } from "node:module";
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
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
import { type Address, parseAddress } from "./address.js";
import { authorizationOf, type Current, secureContextOf } from "./credentials.js";
import { checkRequest } from "./service-client.js";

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

interface DuplexMethod<Request, Response> {
  (metadataOrOptions?: grpc.Metadata | grpc.CallOptions): grpc.ClientDuplexStream<Request, Response>;
  (metadata: grpc.Metadata, options: grpc.CallOptions): grpc.ClientDuplexStream<Request, Response>;
}

type GrpcMethod<M> = M extends { input: infer I extends DescMessage; output: infer O extends DescMessage }
  ? M extends { methodKind: "unary" }
    ? UnaryMethod<MessageInitShape<I>, MessageShape<O>>
    : M extends { methodKind: "bidi_streaming" }
      ? DuplexMethod<MessageInitShape<I>, MessageShape<O>>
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

/** The credentials for a channel to this address, and the options that go with them. */
export function channelSecurity({
  baseUrl,
  tls,
  secureContext,
}: Address): [grpc.ChannelCredentials, grpc.ChannelOptions] {
  const { credentials } = loadGrpc();
  if (!tls) return [credentials.createInsecure(), {}];
  const host = new URL(baseUrl).hostname.replace(/^\[|]$/g, "");
  const verify: grpc.VerifyOptions = {
    checkServerIdentity: (_, certificate) => checkServerIdentity(host, certificate),
  };
  // grpc-js would send an IP address as the server's name, which TLS forbids and Node has deprecated.
  const options = isIP(host) ? { "grpc.ssl_target_name_override": "tocsin.invalid" } : {};
  if (secureContext) return [credentials.createFromSecureContext(secureContext(), verify), options];
  return [credentials.createSsl(null, null, null, verify), options];
}

/** An interceptor, since grpc-js takes call credentials only over TLS. */
function authorizing(authorization: Current<string>): grpc.Interceptor {
  const { InterceptingCall } = loadGrpc();
  return (options, nextCall) =>
    new InterceptingCall(nextCall(options), {
      start(metadata, listener, next) {
        const complete = metadata.clone();
        if (complete.get("authorization").length === 0) complete.set("authorization", authorization());
        next(complete, listener);
      },
    });
}

/**
 * Builds a callback-style @grpc/grpc-js client from a generated service descriptor.
 * The address is as for `createClient`. Unless `credentials` are given, so are the variables for a token and TLS.
 */
export function createGrpcClient<S extends DescService>(
  service: S,
  address?: string,
  credentials?: grpc.ChannelCredentials,
  options?: grpc.ClientOptions,
): GrpcClient<S> {
  const { makeClientConstructor } = loadGrpc();
  const place = parseAddress(address, credentials ? undefined : secureContextOf({}));
  const authorization = credentials ? undefined : authorizationOf({});
  const methods = service.methods.map(({ localName, name, methodKind, input, output }) => [
    localName,
    {
      path: `/${service.typeName}/${name}`,
      requestStream: methodKind === "client_streaming" || methodKind === "bidi_streaming",
      responseStream: methodKind === "server_streaming" || methodKind === "bidi_streaming",
      requestSerialize: (request: MessageInitShape<DescMessage>) => {
        checkRequest(input, request);
        return Buffer.from(toBinary(input, create(input, request)));
      },
      responseDeserialize: (bytes: Buffer) => fromBinary(output, bytes),
    },
  ]);
  const Client = makeClientConstructor(Object.fromEntries(methods), service.typeName);
  // grpc-js refuses a client that has both interceptors and their providers.
  const { interceptors = [], interceptor_providers: providers = [] } = options ?? {};
  const own = authorization ? [authorizing(authorization)] : [];
  const added =
    providers.length > 0
      ? { interceptor_providers: [...providers, ...own.map((interceptor) => () => interceptor)] }
      : { interceptors: [...interceptors, ...own] };
  const [channelCredentials, tlsOptions] = credentials ? [credentials, {}] : channelSecurity(place);
  const client = new Client(place.grpcTarget, channelCredentials, { ...tlsOptions, ...options, ...added });
  return client as unknown as GrpcClient<S>;
}
