import { type DescFile, type DescService, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { nestedTypes } from "@bufbuild/protobuf/reflect";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import { Code, type ConnectRouter } from "@connectrpc/connect";
import { quote } from "../../core/errors.js";
import {
  ServerReflection,
  type ServerReflectionRequest,
  type ServerReflectionResponseSchema,
} from "../../gen/grpc/reflection/v1/reflection_pb.js";
import { ServerReflection as ServerReflectionAlpha } from "../../gen/grpc/reflection/v1alpha/reflection_pb.js";

type Question = ServerReflectionRequest["messageRequest"];
type Answer = NonNullable<MessageInitShape<typeof ServerReflectionResponseSchema>["messageResponse"]>;

/** Serves gRPC reflection, v1 and v1alpha, for itself and each service that the router holds so far. */
export function routeReflection(router: ConnectRouter): void {
  const routed = new Set(router.handlers.map((handler) => handler.service));
  const catalog = new Catalog([...routed, ServerReflection, ServerReflectionAlpha]);
  // The two versions differ only in their package name, so one implementation serves both.
  for (const service of [ServerReflection, ServerReflectionAlpha as unknown as typeof ServerReflection]) {
    router.service(service, {
      async *serverReflectionInfo(requests) {
        for await (const request of requests) {
          const messageResponse = catalog.answer(request.messageRequest);
          yield { validHost: request.host, originalRequest: request, messageResponse };
        }
      },
    });
  }
}

class Catalog {
  readonly #services: readonly DescService[];
  readonly #filesByName = new Map<string, DescFile>();
  readonly #filesBySymbol = new Map<string, DescFile>();

  constructor(services: readonly DescService[]) {
    this.#services = services;
    for (const file of withImports(services.map((service) => service.file))) {
      this.#filesByName.set(file.proto.name, file);
      for (const symbol of symbolsOf(file)) this.#filesBySymbol.set(symbol, file);
    }
  }

  answer(question: Question): Answer {
    switch (question.case) {
      case "listServices":
        return {
          case: "listServicesResponse",
          value: { service: this.#services.map(({ typeName }) => ({ name: typeName })) },
        };
      case "fileByFilename":
        return describe(this.#filesByName.get(question.value), `file ${quote(question.value)}`);
      case "fileContainingSymbol":
        return describe(this.#filesBySymbol.get(question.value), `symbol ${quote(question.value)}`);
      // The services are proto3, whose messages cannot be extended.
      case "fileContainingExtension":
        return notFound(`extension ${question.value.extensionNumber} of ${quote(question.value.containingType)}`);
      case "allExtensionNumbersOfType":
        if (!this.#filesBySymbol.has(question.value)) return notFound(`type ${quote(question.value)}`);
        return { case: "allExtensionNumbersResponse", value: { baseTypeName: question.value } };
      case undefined:
        return failure(Code.InvalidArgument, "message_request is not set: ask for list_services, a file or a symbol");
    }
  }
}

/** The files, and after them all that they import, directly or not. */
function withImports(roots: readonly DescFile[]): Set<DescFile> {
  const files = new Set(roots);
  for (const file of files) for (const dependency of file.dependencies) files.add(dependency);
  return files;
}

function* symbolsOf(file: DescFile): Iterable<string> {
  for (const type of nestedTypes(file)) {
    yield type.typeName;
    if (type.kind === "service") yield* type.methods.map(({ name }) => `${type.typeName}.${name}`);
    if (type.kind === "message") yield* [...type.fields, ...type.oneofs].map(({ name }) => `${type.typeName}.${name}`);
    // An enum's values are its siblings, not its children.
    if (type.kind === "enum") yield* type.values.map(({ name }) => type.typeName.slice(0, -type.name.length) + name);
  }
}

function describe(file: DescFile | undefined, what: string): Answer {
  if (file === undefined) return notFound(what);
  const fileDescriptorProto = [...withImports([file])].map(({ proto }) => toBinary(FileDescriptorProtoSchema, proto));
  return { case: "fileDescriptorResponse", value: { fileDescriptorProto } };
}

function notFound(what: string): Answer {
  return failure(Code.NotFound, `${what} is unknown`);
}

function failure(errorCode: Code, errorMessage: string): Answer {
  return { case: "errorResponse", value: { errorCode, errorMessage } };
}
