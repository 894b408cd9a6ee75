import { deadlineCursor, type Page, type Search } from "../../engine/store.js";
import { afterTime, SEPARATOR, Space, timeIn, unescapeText } from "./keys.js";

/** What a search learns from a key, without its record. */
interface SearchedKeys {
  /** Nothing for a key of another kind. */
  nameIn(key: string): string | undefined;
  cursorAt(key: string): string;
}

export const JOB_KEYS: SearchedKeys = { nameIn: jobIdIn, cursorAt: jobIdIn };

export const DUE_DEADLINE_KEYS: SearchedKeys = {
  nameIn(entry) {
    const key = afterTime(entry);
    return key.startsWith(Space.deadline) ? unescapeText(key.slice(1, key.indexOf(SEPARATOR))) : undefined;
  },
  cursorAt(entry) {
    const [source = "", claimId = ""] = afterTime(entry).slice(1).split(SEPARATOR).map(unescapeText);
    return deadlineCursor({ fireAtMs: timeIn(entry), source, claimId });
  },
};

function jobIdIn(key: string): string {
  return unescapeText(key.slice(1));
}

/** Has `fill` make a page of the keys that the search accepts. */
export async function searchKeys<T>(
  parts: AsyncIterable<string[]>,
  { nameIn, cursorAt }: SearchedKeys,
  search: Search,
  fill: (parts: AsyncIterable<string[]>) => Promise<Page<T>>,
): Promise<Page<T>> {
  let [examined, lastKey, exhausted] = [0, "", false];
  async function* accepted(): AsyncGenerator<string[]> {
    for await (const keys of parts) {
      yield keys.filter((key) => {
        const name = nameIn(key);
        if (name === undefined) return false;
        exhausted = examined === search.maxExamined;
        if (exhausted) return false;
        examined++;
        lastKey = key;
        return search.accepts(name);
      });
      if (exhausted) return;
    }
  }
  const page = await fill(accepted());
  return exhausted && !page.more ? { ...page, more: true, resumeAfter: cursorAt(lastKey) } : page;
}
