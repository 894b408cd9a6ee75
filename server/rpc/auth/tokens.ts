import { createHash, timingSafeEqual } from "node:crypto";
import type { Logger } from "../../../core/logger.js";
import type { SecretFile } from "../../../core/secret-files.js";
import type { Role } from "./roles.js";
import { reread, secretFiles } from "./secrets.js";

/** Digests have one length, so comparing them shows nothing of a token, not even its length. */
const digestOf = (token: string): Buffer => createHash("sha256").update(token).digest();

const readDigests = (file: SecretFile): Buffer[] => secretFiles.tokens(file).map(digestOf);

/** The tokens that a server accepts. */
export class Tokens {
  /** A caller without a token has the role "public". */
  readonly admitsPublic: boolean;
  readonly #files: { role: Role; file: SecretFile; digests: Buffer[] }[];
  readonly #listeners = new Set<() => void>();

  /** Throws a `TocsinError` if a file is of no use. */
  constructor(full: SecretFile, read?: SecretFile, { admitsPublic = false } = {}) {
    this.admitsPublic = admitsPublic;
    this.#files = [{ role: "full", file: full, digests: readDigests(full) }];
    if (read) this.#files.push({ role: "read", file: read, digests: readDigests(read) });
  }

  /** A token that is in both files only reads: it may have been handed out as harmless. */
  roleOf(token: string): Role | undefined {
    const given = digestOf(token);
    let found: Role | undefined;
    for (const { role, digests } of this.#files) {
      for (const digest of digests) if (timingSafeEqual(digest, given)) found = role;
    }
    return found;
  }

  /** Whether any token may write. */
  get hasWriter(): boolean {
    const [full, read] = this.#files;
    return full?.digests.some((digest) => !read?.digests.some((other) => other.equals(digest))) ?? false;
  }

  /** Keeps up with the files. One that is of no use admits nobody until it is mended. */
  follow(logger: Logger, until: AbortSignal): void {
    for (const entry of this.#files) {
      const accept = (digests: Buffer[]) => {
        entry.digests = digests;
        for (const listener of this.#listeners) listener();
      };
      reread({
        read: () => readDigests(entry.file),
        current: entry.digests,
        onChange(digests) {
          accept(digests);
          logger.info({ role: entry.role, count: digests.length }, "tokens reloaded");
        },
        onProblem(problem) {
          accept([]);
          logger.error({ role: entry.role, problem }, "tokens are refused until their file is mended");
        },
        until,
      });
    }
  }

  onChange(listener: () => void, until: AbortSignal): void {
    this.#listeners.add(listener);
    until.addEventListener("abort", () => this.#listeners.delete(listener));
  }
}
