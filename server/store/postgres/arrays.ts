const TYPE_OIDS = { boolean: 16, bytea: 17, bigint: 20, text: 25 } as const;
const HEADER_BYTES = 20;
const LENGTH_GAP = "    ";

export type ColumnType = keyof typeof TYPE_OIDS;
export type Value = string | number | boolean | undefined;

/** An array parameter in PostgreSQL's binary form, which spares both sides the quoting of every element. */
export function arrayOf(type: ColumnType, values: readonly Value[]): Buffer {
  const buffer =
    type === "bytea" || type === "text" ? withTexts(values as readonly (string | undefined)[]) : withNumbers(values);
  // Dimensions, whether it has nulls, the element type, the length and the first index.
  const header = [1, +values.includes(undefined), TYPE_OIDS[type], values.length, 1];
  for (const [index, word] of header.entries()) buffer.writeInt32BE(word, 4 * index);
  return buffer;
}

export function idArray(ids: readonly string[]): Buffer {
  return arrayOf("bytea", ids);
}

/** Encodes all at once, with gaps for the lengths, since a call into the encoder costs more than a short text. */
function withTexts(texts: readonly (string | undefined)[]): Buffer {
  const joined = [" ".repeat(HEADER_BYTES), ...texts].join(LENGTH_GAP);
  const buffer = Buffer.from(joined);
  const isAscii = buffer.length === joined.length;
  let end = HEADER_BYTES;
  for (const text of texts) {
    const length = text === undefined ? -1 : isAscii ? text.length : Buffer.byteLength(text);
    end = buffer.writeInt32BE(length, end) + Math.max(length, 0);
  }
  return buffer;
}

function withNumbers(values: readonly Value[]): Buffer {
  const buffer = Buffer.allocUnsafe(HEADER_BYTES + 12 * values.length);
  let end = HEADER_BYTES;
  for (const value of values) {
    if (typeof value === "number") {
      end = buffer.writeInt32BE(Math.floor(value / 2 ** 32), buffer.writeInt32BE(8, end));
      end = buffer.writeUInt32BE(value >>> 0, end);
    } else {
      end = value === undefined ? buffer.writeInt32BE(-1, end) : buffer.writeUInt8(+value, buffer.writeInt32BE(1, end));
    }
  }
  return buffer.subarray(0, end);
}
