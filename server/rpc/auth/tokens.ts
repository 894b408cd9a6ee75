import { createHash, timingSafeEqual } from "node:crypto";
import type { Logger } from "../../../core/logger.js";
import type { SecretFile } from "../../../core/secret-files.js";
import { TopicLimit } from "../../engine/topic-limit.js";
import type { Role } from "./roles.js";
import { reread, secretFiles } from "./secrets.js";

/** Digests have one length, so comparing them shows nothing of a token, not even its length. */
const digestOf = (token: string): Buffer => createHash("sha256").update(token).digest();

/** What a token may do. */
export interface Grant {
  readonly role: Role;
  /** Absent: every topic. */
  readonly limit?: TopicLimit | undefined;
}

interface Accepted {
  readonly digest: Buffer;
  readonly limit: TopicLimit | undefined;
}

function readAccepted(file: SecretFile): Accepted[] {
  return secretFiles
    .tokenLines(file)
    .map(({ token, topics }) => ({ digest: digestOf(token), limit: topics && new TopicLimit(topics) }));
}

/** The tokens that a server accepts. */
export class Tokens {
  /** A caller without a token has the role "public". */
  readonly admitsPublic: boolean;
  readonly #files: { role: Role; file: SecretFile; accepted: Accepted[] }[];
  readonly #listeners = new Set<() => void>();

  /** Throws a `TocsinError` if a file is of no use. */
  constructor(full: SecretFile, read?: SecretFile, { admitsPublic = false } = {}) {
    this.admitsPublic = admitsPublic;
    this.#files = [{ role: "full", file: full, accepted: readAccepted(full) }];
    if (read) this.#files.push({ role: "read", file: read, accepted: readAccepted(read) });
  }

  /** A token that is in both files only reads: it may have been handed out as harmless. */
  grantOf(token: string): Grant | undefined {
    const given = digestOf(token);
    let found: Grant | undefined;
    for (const { role, accepted } of this.#files) {
      for (const { digest, limit } of accepted) if (timingSafeEqual(digest, given)) found = { role, limit };
    }
    return found;
  }

  /** Whether any token may write. */
  get hasWriter(): boolean {
    const [full, read] = this.#files;
    return full?.accepted.some(({ digest }) => !read?.accepted.some((other) => other.digest.equals(digest))) ?? false;
  }

  /** Keeps up with the files. One that is of no use admits nobody until it is mended. */
  follow(logger: Logger, until: AbortSignal): void {
    for (const entry of this.#files) {
      const accept = (accepted: Accepted[]) => {
        entry.accepted = accepted;
        for (const listener of this.#listeners) listener();
      };
      reread({
        read: () => readAccepted(entry.file),
        current: entry.accepted,
        onChange(accepted) {
          accept(accepted);
          logger.info({ role: entry.role, count: accepted.length }, "tokens reloaded");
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
