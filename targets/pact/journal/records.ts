import { TocsinError } from "../../../core/errors.js";

/** `create` makes the journal if there is none. The others need one that exists. */
export type Access = "create" | "write" | "read";

/** The record that names a journal and its format. It is the first one written, and is in the top folder, "". */
export const IDENTITY = "journal.json";

/**
 * Texts that are written once and never changed, each under a name in a folder. It is all that a disk or a database
 * has to provide, so every rule of the journal is the same on both. Several processes may use it at once.
 */
export interface Records {
  /** Where they are, without a password. */
  readonly label: string;
  /** Gives what is stored under the name, which is `text` unless another came first. That is durable by then. */
  putIfAbsent(folder: string, name: string, text: string): Promise<string>;
  get(folder: string, name: string): Promise<string | undefined>;
  /** By name, without subfolders. All of it is durable. It may miss what is written meanwhile. */
  list(folder: string): Promise<Map<string, string>>;
  /** Only for the markers of open entries. It need not be durable. */
  remove(folder: string, name: string): Promise<void>;
  close(): void;
}

export function journalError(label: string, problem: string): TocsinError {
  return new TocsinError("failed_precondition", `the journal at ${label} ${problem}`);
}

export function parseRecord<T>(records: Records, folder: string, name: string, text: string | undefined): T {
  try {
    const value = JSON.parse(text ?? "");
    if (typeof value === "object" && value !== null) return value;
  } catch {
    // The parser's message would quote the text, which can hold a node's credentials.
  }
  throw journalError(records.label, `is damaged: ${folder}/${name} is ${text === undefined ? "missing" : "no record"}`);
}
