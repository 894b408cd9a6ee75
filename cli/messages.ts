import { type DescMessage, type MessageShape, toJsonString } from "@bufbuild/protobuf";
import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { formatInstant } from "../core/schedule/instant.js";
import { print } from "./terminal.js";

/** One line of protobuf JSON. Zeros and empty lists are written out, so that a script needs no defaults. */
export function printJson<Schema extends DescMessage>(schema: Schema, message: MessageShape<Schema>): void {
  print(toJsonString(schema, message, { alwaysEmitImplicit: true }));
}

export function formatTimestamp(timestamp: Timestamp | undefined): string {
  return timestamp ? formatInstant(timestampMs(timestamp)) : "";
}
