/** The position of the first of the sorted `items`, from `start` on, whose key is not less than `key`. */
export function lowerBoundBy<T, Key extends string | number>(
  items: ArrayLike<T>,
  key: Key,
  keyOf: (item: T) => Key,
  start = 0,
): number {
  let low = start;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (keyOf(items[middle] as T) < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

const itself = <Key>(key: Key): Key => key;

export function lowerBound(keys: readonly string[], key: string, start = 0): number {
  return lowerBoundBy(keys, key, itself, start);
}

/** How many of the sorted values are less than `limit`. */
export function countBelow(sorted: ArrayLike<number>, limit: number): number {
  return lowerBoundBy(sorted, limit, itself);
}
