import { show } from "./schedule-error.js";

/** What to say of a key that is none of `keys`. */
export function unknownKeyProblem(key: string, keys: readonly string[]): string {
  const meant = closestKey(key, keys);
  const remedy = keys.length > 0 ? `use ${keys.join(", ")}` : "leave it out";
  return `${show(key)} is an unknown key; ${meant ? `did you mean ${meant}?` : remedy}`;
}

/** The one of `keys` that was probably meant: letter case and separators aside, at most a third of it differs. */
export function closestKey(key: string, keys: readonly string[]): string | undefined {
  const written = plain(key);
  let closest: string | undefined;
  let fewestEdits = Number.POSITIVE_INFINITY;
  for (const known of keys) {
    const allowedEdits = Math.round(known.length / 3);
    if (Math.abs(written.length - known.length) > allowedEdits) continue;
    const edits = editDistance(written, plain(known));
    if (edits <= allowedEdits && edits < fewestEdits) [closest, fewestEdits] = [known, edits];
  }
  return closest;
}

function plain(key: string): string {
  return key.replace(/[-_]/g, "").toLowerCase();
}

/** Levenshtein's distance. `row[end]` holds the edits from what has been read of `from` to `to.slice(0, end)`. */
function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, end) => end);
  for (const letter of from) {
    let left = Number.POSITIVE_INFINITY;
    row = row.map((above, end, previous) => {
      const replaced = (previous[end - 1] ?? Number.POSITIVE_INFINITY) + (letter === to[end - 1] ? 0 : 1);
      left = Math.min(above + 1, left + 1, replaced);
      return left;
    });
  }
  return row[to.length] as number;
}
