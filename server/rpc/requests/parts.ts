// Carries a large tree of plain objects and arrays from one thread to another in parts, since taking it in one piece
// would stall the receiver as long as decoding it does. A part adds a run of members to one container. A member that
// is too heavy for a part is sent empty, and later parts fill it.

/** In values. A part takes a few milliseconds to receive. */
const PART_WEIGHT = 8000;
const CHARACTERS_PER_VALUE = 128;

type Key = string | number;
type Container = Record<Key, unknown>;

export interface Part {
  /** From the root to the container. */
  readonly path: readonly Key[];
  /** Empty for an array, whose members follow one another. */
  readonly keys: readonly string[];
  readonly members: readonly unknown[];
}

export function* partsOf(container: object, path: readonly Key[] = [], maxWeight = PART_WEIGHT): Generator<Part> {
  let part = { path, keys: [] as string[], members: [] as unknown[] };
  let weight = 0;
  for (const key of Array.isArray(container) ? container.keys() : Object.keys(container)) {
    const member = (container as Container)[key];
    const own = weigh(member, maxWeight);
    const isSplit = own > maxWeight && isContainer(member);
    if (typeof key === "string") part.keys.push(key);
    part.members.push(isSplit ? (Array.isArray(member) ? [] : {}) : member);
    weight += own;
    if (weight <= maxWeight) continue;
    yield part;
    part = { path, keys: [], members: [] };
    weight = 0;
    if (isSplit) yield* partsOf(member, [...path, key], maxWeight);
  }
  if (part.members.length > 0) yield part;
}

export function addPart(root: object, { path, keys, members }: Part): void {
  const container = path.reduce((parent, key) => parent[key] as Container, root as Container);
  for (const [index, value] of members.entries()) {
    if (Array.isArray(container)) container.push(value);
    // An assignment would take a payload's key "__proto__" for the prototype.
    else Object.defineProperty(container, keys[index] as string, { ...ORDINARY, value });
  }
}

const ORDINARY = { enumerable: true, writable: true, configurable: true };

/** Stops counting once past the limit. */
function weigh(value: unknown, limit: number): number {
  if (typeof value === "string") return 1 + value.length / CHARACTERS_PER_VALUE;
  let weight = 1;
  if (!isContainer(value)) return weight;
  for (const member of Array.isArray(value) ? value : Object.values(value)) {
    weight += weigh(member, limit - weight);
    if (weight > limit) break;
  }
  return weight;
}

function isContainer(value: unknown): value is object {
  return typeof value === "object" && value !== null && !ArrayBuffer.isView(value);
}
