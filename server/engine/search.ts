import { checkId } from "../../core/limits.js";
import type { Search } from "./store.js";

const MAX_EXAMINED = 25_000;

/** Looks for a part of a name, in any letter case. Nothing if there is nothing to look for. */
export function searchFor(field: string, part: string): Search | undefined {
  if (part === "") return undefined;
  checkId(field, part);
  const wanted = fold(part);
  return { accepts: (name) => fold(name).includes(wanted), maxExamined: MAX_EXAMINED };
}

/** Upper case, since the lower case of a Greek sigma depends on its place in the word. */
function fold(text: string): string {
  return text.normalize().toUpperCase();
}
