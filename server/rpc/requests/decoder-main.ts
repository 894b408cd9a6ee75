// What runs in a `DecoderThread`. A request is answered with the first of its parts, and each `null` with the next.

import { parentPort } from "node:worker_threads";
import { type DescMessage, fromBinary, fromJsonString, isMessage, type Message } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { TocsinError } from "../../../core/errors.js";
import { holdsMoreValuesThan } from "../../../core/json-text.js";
import { MAX_VALUE_BYTES } from "../../../core/limits.js";
import { TOO_MANY_VALUES, type Written, type WrittenValue, writeValue } from "../../../core/messages.js";
import { ArmRequestSchema, ArmStreamRequestSchema } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import { readDocuments } from "../../engine/documents.js";
import { bundleOf, type ReadArmRequest } from "../messages/arm.js";
import { checkBinary } from "./binary.js";
import { DECODABLE, type Encoded, type Reply } from "./decoder-thread.js";
import { checkedJson, withValuesQuoted } from "./json.js";
import { type Part, partsOf } from "./parts.js";

let parts: Iterator<Part> | undefined;

parentPort?.on("message", (request: Encoded | null) => parentPort?.postMessage(replyTo(request)));

function replyTo(request: Encoded | null): Reply {
  try {
    if (request) parts = partsOf(withArmRead(decode(request)));
    const part: Part | undefined = parts?.next().value;
    return { part };
  } catch (error) {
    if (error instanceof ConnectError) return { refusal: { code: error.code, message: error.rawMessage } };
    throw error;
  }
}

function decode({ typeName, isJson, bytes }: Encoded): Message {
  const schema = DECODABLE.get(typeName) as DescMessage;
  if (!isJson) {
    checkBinary(schema, bytes);
    return withValuesWritten(fromBinary(schema, bytes, { readUnknownFields: false }), writeValue);
  }
  try {
    const json = withValuesQuoted(schema, new TextDecoder().decode(checkedJson(schema, bytes)));
    return withValuesWritten(fromJsonString(schema, json), writeQuoted);
  } catch (error) {
    throw ConnectError.from(error, Code.InvalidArgument);
  }
}

/** As messages, payloads and results take up to a hundred times the memory of their text. */
function withValuesWritten<Node>(node: Node, write: (value: Value) => Written): Node {
  if (isMessage(node, ValueSchema)) {
    (node as WrittenValue).written = write(node);
    node.kind = { case: undefined };
  } else if (typeof node === "object" && node !== null && !ArrayBuffer.isView(node)) {
    for (const member of Array.isArray(node) ? node : Object.values(node)) withValuesWritten(member, write);
  }
  return node;
}

/** One at a time, so that only one is ever in memory as messages. */
function writeQuoted({ kind }: Value): Written {
  const json = kind.value as string;
  return holdsMoreValuesThan(json, MAX_VALUE_BYTES) ? TOO_MANY_VALUES : writeValue(fromJsonString(ValueSchema, json));
}

/** Plain bundles take a fraction of the memory of their messages, and documents take long to read. */
function withArmRead(message: Message): Message {
  const arm = isMessage(message, ArmStreamRequestSchema) ? message.request : message;
  if (!isMessage(arm, ArmRequestSchema)) return message;
  try {
    const bundles = arm.bundles.map(bundleOf);
    (arm as ReadArmRequest).read = { bundles, documents: readDocuments(bundles, arm.documents) };
  } catch (error) {
    if (!(error instanceof TocsinError)) throw error;
    // The handler throws it, so that it comes after authorisation and does not end a stream.
    (arm as ReadArmRequest).read = { fault: error.message };
  }
  arm.bundles = [];
  arm.documents = [];
  return message;
}
