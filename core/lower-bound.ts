/** The position of the first of the sorted `keys`, from `start` on, that is not less than `key`. */
export function lowerBound(keys: readonly string[], key: string, start = 0): number {
  let low = start;
  let high = keys.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((keys[middle] as string) < key) low = middle + 1;
    else high = middle;
  }
  return low;
}
