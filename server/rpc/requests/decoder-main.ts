// What runs in a `DecoderThread`. A `Job` is answered with the first of its parts, and each `null` with the next.

import { parentPort } from "node:worker_threads";
import { create, type DescMessage, fromBinary, fromJsonString, isMessage, type Message } from "@bufbuild/protobuf";
import { ListValueSchema, ValueSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { TocsinError } from "../../../core/errors.js";
import { MAX_VALUE_BYTES } from "../../../core/limits.js";
import { hasTooManyValues } from "../../../core/messages.js";
import { ArmRequestSchema, ArmStreamRequestSchema } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import { readDocuments } from "../../engine/documents.js";
import { bundleOf, type ReadArmRequest } from "../messages/arm.js";
import { checkBinary } from "./binary.js";
import { DECODABLE, type Job, type Reply } from "./decoder-thread.js";
import { checkedJson } from "./json.js";
import { type Part, partsOf } from "./parts.js";

let parts: Iterator<Part> | undefined;

parentPort?.on("message", (job: Job | null) => parentPort?.postMessage(replyTo(job)));

function replyTo(job: Job | null): Reply {
  try {
    if (job) {
      const message = withArmRead(decode(job));
      shortenHugeValues(message);
      parts = partsOf(message);
    }
    const part: Part | undefined = parts?.next().value;
    return { part };
  } catch (error) {
    if (error instanceof ConnectError) return { refusal: { code: error.code, message: error.rawMessage } };
    throw error;
  }
}

function decode({ typeName, isJson, bytes }: Job): Message {
  const schema = DECODABLE.get(typeName) as DescMessage;
  if (!isJson) {
    checkBinary(schema, bytes);
    return fromBinary(schema, bytes, { readUnknownFields: false });
  }
  try {
    return fromJsonString(schema, new TextDecoder().decode(checkedJson(schema, bytes)));
  } catch (error) {
    throw ConnectError.from(error, Code.InvalidArgument);
  }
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

/** A payload that is sure to be refused is handed over just past its limit, which gets it the same refusal. */
function shortenHugeValues(node: unknown): void {
  if (typeof node !== "object" || node === null || ArrayBuffer.isView(node)) return;
  if (!isMessage(node, ValueSchema)) {
    for (const member of Array.isArray(node) ? node : Object.values(node)) shortenHugeValues(member);
  } else if (hasTooManyValues(node)) {
    const values = new Array(MAX_VALUE_BYTES).fill(create(ValueSchema));
    node.kind = { case: "listValue", value: create(ListValueSchema, { values }) };
  }
}
