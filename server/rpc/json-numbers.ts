import type { DescMessage } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { inexactMessage, inexactNumbers, type JsonPath, pathText } from "../../core/json-text.js";
import { AckRequestSchema } from "../../gen/tocsin/v1/fire_service_pb.js";

/**
 * Refuses a request whose payload or result has a whole number that would lose digits. An ack has such numbers put in
 * quotes instead: its work is done, and a refusal would have it done again.
 */
export function withExactNumbers(request: DescMessage, json: string): string {
  let quoted = "";
  let copiedTo = 0;
  for (const { path, text, offset } of inexactNumbers(json)) {
    // The decoder has better advice for a field of another type.
    if (!leadsIntoValue(request, path)) continue;
    if (request !== AckRequestSchema) {
      throw new ConnectError(inexactMessage(pathText("", path), text), Code.InvalidArgument);
    }
    quoted += `${json.slice(copiedTo, offset)}"${text}"`;
    copiedTo = offset + text.length;
  }
  return quoted + json.slice(copiedTo);
}

function leadsIntoValue(request: DescMessage, path: JsonPath): boolean {
  let message: DescMessage | undefined = request;
  for (const step of path) {
    if (typeof step === "number") continue;
    message = message?.fields.find(({ name, jsonName }) => step === name || step === jsonName)?.message;
    if (message?.typeName === "google.protobuf.Value") return true;
  }
  return false;
}
