import { ByteReader, crcOf, type Entry, isStoredCrc, type OnDamage } from "./bytes.js";

// LevelDB's write-ahead log and its manifest share a format: records, cut into fragments so that none crosses a
// 32 KiB block. A fragment starts with a checksum, a length and a type. The checksum covers all but the length.
//
// A crash or a full disk leaves a torn tail: the start of a write that nobody was told had succeeded. The file then
// ends inside a fragment, or in zeros where the file grew and its data never arrived. Damage can look the same, since
// a length that has grown also points past the end. So a bad fragment counts as torn only if it is incomplete, its
// header is one that LevelDB could have written there, no other length fits its checksum, and nothing sound follows.

const BLOCK_BYTES = 32 * 1024;
const HEADER_BYTES = 7;
const LENGTH_AT = 4;
const TYPE_AT = 6;
const Type = { whole: 1, first: 2, middle: 3, last: 4 } as const;
const SECTOR_BYTES = 512;
/** More zeros than a sound record ends in, even with a few bits flipped. */
const MIN_UNWRITTEN_BYTES = 16;
const BATCH_HEADER_BYTES = 12;

/** Every record that is whole, also those behind damage. */
export function* recordsOf(file: Buffer, onDamage: OnDamage): Generator<Buffer> {
  let parts: Buffer[] | undefined;
  let followsDamage = false;
  for (let at = 0; at + HEADER_BYTES <= file.length; ) {
    if (roomAt(at) < 0) {
      at += HEADER_BYTES + roomAt(at);
      continue;
    }
    if (!isSound(file, at)) {
      const next = nextSound(file, at);
      if (next === undefined && isTorn(file, at, parts !== undefined)) return;
      onDamage(`has a damaged record at byte ${at}`);
      at = next ?? file.length;
      parts = undefined;
      followsDamage = true;
      continue;
    }
    const type = file.readUInt8(at + TYPE_AT);
    if (continuesRecord(type) !== (parts !== undefined) && !followsDamage) {
      onDamage(`lacks a part of a record at byte ${at}`);
      followsDamage = true;
    }
    if (!continuesRecord(type)) {
      parts = [];
      followsDamage = false;
    }
    const end = endOf(file, at);
    parts?.push(file.subarray(at + HEADER_BYTES, end));
    at = end;
    if (!endsRecord(type)) continue;
    if (parts) yield parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
    parts = undefined;
  }
}

/** The sequence numbers that a record of the write-ahead log takes up. */
export function sequencesOf(record: Buffer): { first: number; count: number } {
  return { first: Number(record.readBigUInt64LE(0)), count: record.readUInt32LE(8) };
}

/** The writes in a record of the write-ahead log. */
export function* entriesOfRecord(record: Buffer): Generator<Entry> {
  const reader = new ByteReader(record.subarray(BATCH_HEADER_BYTES));
  for (let sequence = sequencesOf(record).first; !reader.done; sequence++) {
    const isPut = reader.varint() === 1;
    yield { key: reader.bytes(), sequence, value: isPut ? reader.bytes() : undefined };
  }
}

function continuesRecord(type: number): boolean {
  return type === Type.middle || type === Type.last;
}

function endsRecord(type: number): boolean {
  return type === Type.whole || type === Type.last;
}

/** How long a fragment that starts here can be. Negative in the padding at the end of a block. */
function roomAt(at: number): number {
  return BLOCK_BYTES - (at % BLOCK_BYTES) - HEADER_BYTES;
}

function endOf(file: Buffer, at: number): number {
  return at + HEADER_BYTES + file.readUInt16LE(at + LENGTH_AT);
}

function hasPossibleHeader(file: Buffer, at: number): boolean {
  const type = file.readUInt8(at + TYPE_AT);
  if (type < Type.whole || type > Type.last) return false;
  const length = file.readUInt16LE(at + LENGTH_AT);
  return endsRecord(type) ? length <= roomAt(at) : length === roomAt(at);
}

function isSound(file: Buffer, at: number): boolean {
  const end = endOf(file, at);
  if (end > file.length || !hasPossibleHeader(file, at)) return false;
  return isStoredCrc(file, at, crcOf(file.subarray(at + TYPE_AT, end)));
}

function nextSound(file: Buffer, after: number): number | undefined {
  for (let at = after + 1; at + HEADER_BYTES <= file.length; at++) if (isSound(file, at)) return at;
  return undefined;
}

function isTorn(file: Buffer, at: number, isInRecord: boolean): boolean {
  const written = writtenBytes(file, at);
  if (written < at + HEADER_BYTES) return true;
  return (
    written < endOf(file, at) &&
    hasPossibleHeader(file, at) &&
    continuesRecord(file.readUInt8(at + TYPE_AT)) === isInRecord &&
    !fitsAnotherLength(file, at)
  );
}

/** The size of the file without a tail of zeros that starts at the fragment, or where a sector does. */
function writtenBytes(file: Buffer, at: number): number {
  const zerosAt = file.findLastIndex((byte) => byte !== 0) + 1;
  if (zerosAt <= at) return at;
  const sectorAt = Math.ceil(zerosAt / SECTOR_BYTES) * SECTOR_BYTES;
  return file.length - sectorAt >= MIN_UNWRITTEN_BYTES ? sectorAt : file.length;
}

function fitsAnotherLength(file: Buffer, at: number): boolean {
  const end = Math.min(file.length, at + HEADER_BYTES + roomAt(at));
  for (let byte = at + TYPE_AT, crc = 0; byte < end; byte++) {
    crc = crcOf(file.subarray(byte, byte + 1), crc);
    if (isStoredCrc(file, at, crc)) return true;
  }
  return false;
}
