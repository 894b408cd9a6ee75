const TYPE_OIDS = { boolean: 16, bytea: 17, bigint: 20, text: 25 } as const;
const HEADER_BYTES = 20;

export type ColumnType = keyof typeof TYPE_OIDS;
export type Value = string | number | boolean | undefined;

/** An array parameter in PostgreSQL's binary form, which spares both sides the quoting of every element. */
export function arrayOf(type: ColumnType, values: readonly Value[]): Buffer {
  let size = HEADER_BYTES;
  for (const value of values) size += 4 + (typeof value === "string" ? Buffer.byteLength(value) : 8);
  const buffer = Buffer.allocUnsafe(size);
  let end = 0;
  // Dimensions, whether it has nulls, the element type, the length and the first index.
  for (const word of [1, +values.includes(undefined), TYPE_OIDS[type], values.length, 1]) {
    end = buffer.writeInt32BE(word, end);
  }
  for (const value of values) {
    const length = value === undefined ? -1 : writeElement(buffer, end + 4, value);
    end = buffer.writeInt32BE(length, end) + Math.max(length, 0);
  }
  return buffer.subarray(0, end);
}

function writeElement(buffer: Buffer, start: number, value: string | number | boolean): number {
  if (typeof value === "string") return buffer.write(value, start);
  if (typeof value === "boolean") return buffer.writeUInt8(+value, start) - start;
  return buffer.writeBigInt64BE(BigInt(value), start) - start;
}

export function idArray(ids: readonly string[]): Buffer {
  return arrayOf("bytea", ids);
}
