import { readFileSync, statSync } from "node:fs";
import { getSystemErrorMap } from "node:util";
import { invalid } from "../../../core/errors.js";

const MAX_BYTES = 1024 * 1024;

export interface SecretFile {
  /** The flag, option or variable that named the file. */
  field: string;
  path: string;
}

/**
 * Reads a small file and parses it, or throws a `TocsinError` that names the field. The path is never quoted,
 * since a secret given in place of its file's name is a common slip.
 */
export function readSecretFile<T>({ field, path }: SecretFile, parse: (text: string) => T): T {
  try {
    const file = statSync(path);
    if (!file.isFile()) throw new Error("is not a regular file; name one that can be read again when it changes");
    if (file.size > MAX_BYTES) throw new Error("is larger than the limit of 1 MiB; check its name");
    return parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    const { errno, message } = error as NodeJS.ErrnoException;
    const reason = errno === undefined ? undefined : (getSystemErrorMap().get(errno)?.[1] ?? `error ${errno}`);
    throw invalid(`${field}: ${reason ? `cannot be read (${reason}); give the path of a readable file` : message}`);
  }
}
