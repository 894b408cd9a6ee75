import { type FireRecord, payloadJsonOf } from "./records.js";

/** Field names, times and numbers, at their longest in protobuf JSON. */
const FIRE_OVERHEAD_BYTES = 480;
/** In binary protobuf each element of a JSON value costs tags and lengths, and a number 8 bytes. */
const ELEMENT_OVERHEAD_BYTES = 16;

/** Errs on the large side of what a fire takes in memory and on the wire. */
export function approximateBytes(fire: FireRecord): number {
  const { topic, error, resultJson, deadline, job } = fire;
  const origin = deadline ? textBytes(deadline.source, deadline.claimId, deadline.runId, topic) : textBytes(job?.id);
  const values = valueBytes(resultJson) + valueBytes(payloadJsonOf(fire)) + valueBytes(fire.failedAttemptsJson);
  return FIRE_OVERHEAD_BYTES + origin + textBytes(topic, error) + values;
}

export function textBytes(...texts: (string | undefined)[]): number {
  let bytes = 0;
  // Counting is a call into C++, so short texts are taken at their worst instead.
  for (const text of texts) if (text) bytes += text.length <= 32 ? text.length * 3 : Buffer.byteLength(text);
  return bytes;
}

export function valueBytes(json: string | undefined): number {
  if (json === undefined) return 0;
  return textBytes(json) + ELEMENT_OVERHEAD_BYTES * (1 + (json.match(/[,[{]/g)?.length ?? 0));
}
