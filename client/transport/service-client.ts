import type { DescField, DescMessage, DescOneof, DescService } from "@bufbuild/protobuf";
import { type CallOptions, type Client, createClient, type Transport } from "@connectrpc/connect";
import { checkKeys, invalid } from "../arguments.js";

const CALL_OPTIONS = Object.keys({
  timeoutMs: true,
  headers: true,
  signal: true,
  onHeader: true,
  onTrailer: true,
  contextValues: true,
} satisfies Record<keyof CallOptions, true>);
const MESSAGE_ADVICE: Readonly<Record<string, string>> = {
  "google.protobuf.Timestamp": "pass a Timestamp, as from timestampFromDate",
  "google.protobuf.Duration": "pass a Duration, as from durationFromMs",
  "google.protobuf.Value": "pass a Value, as from fromJson(ValueSchema, json)",
};

type Members = Readonly<Record<string, unknown>>;
type Method = (request: unknown, options?: CallOptions) => unknown;

/** A service's generated client, which checks each request and its call options first. */
export function checkedClient<S extends DescService>(service: S, transport: Transport): Client<S> {
  const client = createClient(service, transport) as Record<string, Method>;
  const methods = service.methods.map(({ localName, input, methodKind }): [string, Method] => {
    const call: Method = (request, options) => {
      const isStreamed = methodKind === "bidi_streaming";
      if (!isStreamed) checkRequest(input, request);
      checkKeys(options ?? {}, "options", CALL_OPTIONS);
      return (client[localName] as Method)(
        isStreamed ? checkEach(input, request as AsyncIterable<unknown>) : request,
        options,
      );
    };
    return [localName, methodKind === "unary" ? async (request, options) => call(request, options) : call];
  });
  return Object.fromEntries(methods) as Client<S>;
}

async function* checkEach(message: DescMessage, requests: AsyncIterable<unknown>): AsyncIterable<unknown> {
  for await (const request of requests) {
    checkRequest(message, request);
    yield request;
  }
}

/**
 * Refuses what the protobuf library would drop without a word: a key that the message lacks, and a Date or a number
 * in the place of a message, which it would send as an empty one, and so as 1970.
 */
export function checkRequest(message: DescMessage, request: unknown): void {
  checkMessage(message, request ?? {}, "request");
}

function checkMessage({ typeName, members }: DescMessage, value: unknown, path: string): void {
  if (typeof value !== "object" || value === null || value instanceof Date) {
    throw invalid(path, value, MESSAGE_ADVICE[typeName] ?? "pass an object");
  }
  const { $typeName, $unknown, ...given } = value as Members;
  checkKeys(
    given,
    path,
    members.map(({ localName }) => localName),
  );
  for (const member of members) {
    const child = given[member.localName];
    if (child === undefined || child === null) continue;
    if (member.kind === "oneof") checkOneof(member, child, `${path}.${member.localName}`);
    else checkField(member, child, `${path}.${member.localName}`);
  }
}

function checkOneof({ fields }: DescOneof, choice: unknown, path: string): void {
  checkKeys(choice, path, ["case", "value"]);
  const { case: name, value } = choice as Members;
  if (name === undefined && value === undefined) return;
  const field = fields.find(({ localName }) => localName === name);
  if (!field) throw invalid(`${path}.case`, name, `use one of ${fields.map(({ localName }) => localName).join(", ")}`);
  checkField(field, value, `${path}.value`);
}

function checkField({ message, fieldKind }: DescField, value: unknown, path: string): void {
  if (!message) return;
  if (fieldKind === "message") checkMessage(message, value, path);
  else if (fieldKind === "list" && !Array.isArray(value)) throw invalid(path, value, "pass an array");
  else for (const [key, item] of Object.entries(value as Members)) checkMessage(message, item, `${path}[${key}]`);
}
