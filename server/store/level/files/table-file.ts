import snappy from "snappyjs";
import { ByteReader, crcOf, type Entry, isStoredCrc, type OnDamage } from "./bytes.js";

// A LevelDB table is a row of blocks, each followed by a byte that says whether it is compressed, and a checksum.
// First come the blocks of data, then a Bloom filter, a block that points to the filter, and one that points to the
// blocks of data. A footer points to those last two.

const TRAILER_BYTES = 5;
const FOOTER_BYTES = 48;
const MAGIC = Buffer.from("57fb808b247547db", "hex");
const SNAPPY = 1;
/** A key ends in a byte that says put or delete, and seven of its sequence number. */
const KEY_TAG_BYTES = 8;

interface Block {
  readonly start: number;
  readonly end: number;
}

/** Compares every block with its checksum. A wrong bit in the filter hides records as well as one in the data. */
export function verifyTable(file: Buffer, onDamage: OnDamage): void {
  const data = blocksListedIn(file, "data");
  const filters = blocksListedIn(file, "filters");
  if (!data || !filters) onDamage("has a damaged index");
  const damaged = [...(data ?? []), ...(filters ?? [])].filter((block) => !isSound(file, block));
  const [first] = damaged;
  if (!first) return;
  onDamage(`has a damaged block at byte ${first.start}${damaged.length > 1 ? `, and ${damaged.length - 1} more` : ""}`);
}

/** The writes in every block that is sound. */
export function* entriesOfTable(file: Buffer): Generator<Entry> {
  for (const block of blocksListedIn(file, "data") ?? blocksByChecksum(file)) {
    if (!isSound(file, block)) continue;
    const pairs = pairsIn(file, block);
    // Only a search by checksum comes to the filter, where the data ends.
    if (!pairs) return;
    for (const [key, value] of pairs) {
      const tag = key.readBigUInt64LE(key.length - KEY_TAG_BYTES);
      yield { key: key.subarray(0, -KEY_TAG_BYTES), sequence: Number(tag >> 8n), value: tag & 1n ? value : undefined };
    }
  }
}

/** Absent if the footer or the list is damaged. */
function blocksListedIn(file: Buffer, list: "filters" | "data"): Block[] | undefined {
  if (file.length < FOOTER_BYTES || !file.subarray(-MAGIC.length).equals(MAGIC)) return undefined;
  let lists: Record<typeof list, Block>;
  try {
    const footer = new ByteReader(file.subarray(-FOOTER_BYTES));
    lists = { filters: readBlock(footer), data: readBlock(footer) };
  } catch {
    return undefined;
  }
  if (!isSound(file, lists[list])) return undefined;
  return pairsIn(file, lists[list])?.map(([, value]) => readBlock(new ByteReader(value)));
}

/** Finds blocks without the index: each ends where the checksum of the bytes so far comes next. */
function* blocksByChecksum(file: Buffer): Generator<Block> {
  let start = 0;
  let summedTo = 0;
  let crc = 0;
  for (let end = 0; end + TRAILER_BYTES <= file.length; end++) {
    if (file.readUInt8(end) > SNAPPY) continue;
    crc = crcOf(file.subarray(summedTo, end + 1), crc);
    summedTo = end + 1;
    if (!isStoredCrc(file, end + 1, crc)) continue;
    yield { start, end };
    start = end + TRAILER_BYTES;
    summedTo = start;
    end = start;
    crc = 0;
  }
}

function readBlock(reader: ByteReader): Block {
  const start = reader.varint();
  return { start, end: start + reader.varint() };
}

function isSound(file: Buffer, { start, end }: Block): boolean {
  return end + TRAILER_BYTES <= file.length && isStoredCrc(file, end + 1, crcOf(file.subarray(start, end + 1)));
}

/** The keys and values of a sound block. Absent for a filter, whose last bytes are no count of restart points. */
function pairsIn(file: Buffer, { start, end }: Block): [key: Buffer, value: Buffer][] | undefined {
  const stored = file.subarray(start, end);
  const bytes = file.readUInt8(end) === SNAPPY ? snappy.uncompress(stored) : stored;
  const pairBytes = bytes.length - 4 * (bytes.readUInt32LE(bytes.length - 4) + 1);
  if (pairBytes < 0) return undefined;
  const reader = new ByteReader(bytes.subarray(0, pairBytes));
  const pairs: [Buffer, Buffer][] = [];
  for (let key = Buffer.alloc(0); !reader.done; ) {
    const [sharedBytes, ownBytes, valueBytes] = [reader.varint(), reader.varint(), reader.varint()];
    key = Buffer.concat([key.subarray(0, sharedBytes), reader.bytes(ownBytes)]);
    pairs.push([key, reader.bytes(valueBytes)]);
  }
  return pairs;
}
