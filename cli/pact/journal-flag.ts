import type { Option } from "commander";
import { flag } from "../flags.js";

/** It has no default, so that a start from another folder cannot begin a journal that knows of no payment. */
export function journalFlag(purpose: string): Option {
  return flag("--journal <location>", `${purpose}: a directory or a postgres:// URL`);
}
