import { createRequire } from "node:module";

// The package's types cover only its CRC-32 module, whose interface the CRC-32C module shares.
const crc32c: typeof import("crc-32") = createRequire(import.meta.url)("crc-32/crc32c.js");

/** One write to a key. Of the writes to a key, the one with the highest sequence number holds. */
export interface Entry {
  readonly key: Buffer;
  readonly sequence: number;
  /** Absent if the key was deleted. */
  readonly value: Buffer | undefined;
}

/** Hears what is wrong in a file, in words that follow the file's name. */
export type OnDamage = (problem: string) => void;

/** CRC-32C. `before` is that of the bytes that came before. */
export function crcOf(bytes: Uint8Array, before = 0): number {
  return crc32c.buf(bytes, before);
}

/** LevelDB stores a CRC rotated, and with a constant added. */
export function isStoredCrc(file: Buffer, at: number, crc: number): boolean {
  return file.readUInt32LE(at) === (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}

/** Reads LevelDB's encodings from front to back. Throws a RangeError at the end of the bytes. */
export class ByteReader {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get done(): boolean {
    return this.#at >= this.#bytes.length;
  }

  varint(): number {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = this.#bytes.readUInt8(this.#at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  /** Without a length, the bytes start with their own. */
  bytes(length = this.varint()): Buffer {
    if (!(this.#at + length <= this.#bytes.length)) throw new RangeError("a field is cut short");
    this.#at += length;
    return this.#bytes.subarray(this.#at - length, this.#at);
  }
}
