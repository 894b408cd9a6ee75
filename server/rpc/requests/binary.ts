import { isUtf8 } from "node:buffer";
import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { ConnectError } from "@connectrpc/connect";
import { MAX_REQUEST_VALUES, tooManyValues, undecodable } from "./limits.js";

// Checks binary protobuf before it is decoded. The check walks the bytes along the message's schema and builds
// nothing, so a request that would fill the memory is refused for the price of reading it. It counts messages, map
// entries, packed numbers and unknown fields. Whatever passes also decodes, so no fault of the caller's is reported as
// the server's.

/** That of the decoder. */
const MAX_DEPTH = 100;

/** What may stand under one field number. */
interface Slot {
  wireType: WireType;
  /** The fields inside, if it is a message or a map's entry. */
  inner?: Layout;
  isEntry?: boolean;
  isText?: boolean;
  /** A list of numbers may also come as one run of bytes. */
  isPackable?: boolean;
}

/** A message's slots, by field number. */
type Layout = Map<number, Slot>;

const layouts = new Map<DescMessage, Layout>();

/** Throws a `ConnectError` unless the bytes are a well-formed message within the limits. */
export function checkBinary(message: DescMessage, bytes: Uint8Array): void {
  try {
    new Walk(bytes).fields(layoutOf(message), bytes.length, 1, false);
  } catch (error) {
    throw error instanceof ConnectError ? error : undecodable((error as Error).message);
  }
}

class Walk {
  readonly #bytes: Uint8Array;
  readonly #reader: BinaryReader;
  #values = 1;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
    this.#reader = new BinaryReader(bytes);
  }

  fields(layout: Layout, end: number, depth: number, inEntry: boolean): void {
    if (depth > MAX_DEPTH) throw new Error(`its messages are nested past the depth of ${MAX_DEPTH}`);
    const reader = this.#reader;
    let isCounted = inEntry;
    while (reader.pos < end) {
      const [number, wireType] = reader.tag();
      const slot = layout.get(number);
      if (slot === undefined) {
        if (inEntry) throw new Error(`a map's entry has the field ${number}`);
        this.#count();
        reader.skip(wireType, number, MAX_DEPTH - depth);
      } else if (slot.isPackable && wireType === WireType.LengthDelimited) {
        const runEnd = this.#endOfRun(end);
        for (; reader.pos < runEnd; this.#count()) this.#number(slot.wireType);
        if (reader.pos > runEnd) throw new Error(`field ${number} ends in the middle of a number`);
      } else if (wireType !== slot.wireType) {
        throw new Error(`field ${number} has the wrong wire type`);
      } else if (slot.inner) {
        // An entry and its value are one value.
        if (isCounted) isCounted = false;
        else this.#count();
        this.fields(slot.inner, this.#endOfRun(end), slot.isEntry ? depth : depth + 1, slot.isEntry === true);
      } else if (wireType === WireType.LengthDelimited) {
        const runEnd = this.#endOfRun(end);
        if (slot.isText && !this.#isText(reader.pos, runEnd)) throw new Error(`field ${number} is not valid UTF-8`);
        reader.pos = runEnd;
      } else this.#number(wireType);
    }
    if (reader.pos > end) throw new Error("a field runs past the end of its message");
  }

  #count(): void {
    if (++this.#values > MAX_REQUEST_VALUES) throw tooManyValues();
  }

  /** Reads a length, and says where the bytes that it announces end. */
  #endOfRun(limit: number): number {
    const end = this.#reader.uint32() + this.#reader.pos;
    if (end > limit) throw new Error("a field runs past the end of its message");
    return end;
  }

  #number(wireType: WireType): void {
    if (wireType === WireType.Varint) this.#reader.uint32();
    else this.#reader.pos += wireType === WireType.Bit64 ? 8 : 4;
  }

  /** Most text is short and ASCII, which a loop tells sooner than a native call. */
  #isText(start: number, end: number): boolean {
    for (let at = start; at < end; at++) {
      if ((this.#bytes[at] as number) > 0x7f) return isUtf8(this.#bytes.subarray(at, end));
    }
    return true;
  }
}

function layoutOf(message: DescMessage): Layout {
  let layout = layouts.get(message);
  if (layout === undefined) {
    // Stored before it is filled, since a message may hold its own kind.
    layout = new Map();
    layouts.set(message, layout);
    for (const field of message.fields) layout.set(field.number, slotOf(field));
  }
  return layout;
}

function slotOf(field: DescField): Slot {
  const { LengthDelimited } = WireType;
  const value = field.message
    ? { wireType: LengthDelimited, inner: layoutOf(field.message) }
    : scalarSlot(field.scalar);
  if (field.fieldKind === "list") return { ...value, isPackable: value.wireType !== LengthDelimited };
  if (field.fieldKind !== "map") return value;
  const entry: Layout = new Map().set(1, scalarSlot(field.mapKey)).set(2, value);
  return { wireType: LengthDelimited, inner: entry, isEntry: true };
}

/** An enum has no scalar type, and travels as a varint. */
function scalarSlot(type: ScalarType | undefined): Slot {
  switch (type) {
    case ScalarType.STRING:
    case ScalarType.BYTES:
      return { wireType: WireType.LengthDelimited, isText: type === ScalarType.STRING };
    case ScalarType.DOUBLE:
    case ScalarType.FIXED64:
    case ScalarType.SFIXED64:
      return { wireType: WireType.Bit64 };
    case ScalarType.FLOAT:
    case ScalarType.FIXED32:
    case ScalarType.SFIXED32:
      return { wireType: WireType.Bit32 };
    default:
      return { wireType: WireType.Varint };
  }
}
