import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { PermanentError } from "../../client/worker/handler.js";
import { type Claim, deadlineOf, MAX_DOCUMENT_BYTES, readDocument } from "../../core/bundle/index.js";
import { isObject } from "../../core/bundle/json-fields.js";
import { staleClaimIds } from "../../core/bundle/manifest.js";
import type { Needless } from "./result.js";

export const RUNS_FOLDER = join(".kontourai", "flow", "runs");

/** Flow's own rule. It also keeps a run's path inside the runs folder. */
export function isRunId(text: string): boolean {
  return text !== "" && text !== "." && text !== ".." && !/[/\\]/.test(text) && !text.includes("\0");
}

/** What a run's evidence manifest says now about the deadlines that were once read from it. */
export class RunManifest {
  readonly #path: string;
  readonly #live: Map<string, Claim>;
  readonly #superseded = new Set<string>();
  readonly #stale = new Set<string>();
  /** Some entry could not be read, and may hold any claim. */
  readonly #isPartial: boolean;

  static async read(project: string, runId: string): Promise<RunManifest> {
    const folder = join(project, RUNS_FOLDER, runId);
    const path = join(folder, "evidence", "manifest.json");
    try {
      const file = await stat(path);
      if (!file.isFile() || file.size > MAX_DOCUMENT_BYTES) throw new Error("it is not a file of at most 16 MiB");
      return new RunManifest(path, new TextDecoder().decode(await readFile(path)));
    } catch (cause) {
      // Failed rather than done: if the runner has the wrong project, the fire can still be recovered.
      if (await isMissing(folder)) {
        throw new PermanentError(`there is no run at ${folder}: it was removed, or cwd is not its project`);
      }
      throw new Error(`${path} cannot be read: ${(cause as Error).message}`, { cause });
    }
  }

  private constructor(path: string, text: string) {
    const { claims, replace, fromManifest } = readDocument(text);
    if (!fromManifest) throw new Error("it is not a Flow manifest");
    this.#path = path;
    this.#live = new Map(claims.map((claim) => [claim.id, claim]));
    this.#isPartial = !replace;
    // readDocument has left these out; a result should tell them apart.
    for (const entry of (JSON.parse(text).evidence as unknown[]).filter(isObject)) {
      const held = isObject(entry.bundle) && Array.isArray(entry.bundle.claims) ? entry.bundle.claims : [];
      if (entry.superseded_by) for (const claim of held) this.#superseded.add(`${entry.id}/${claim?.id}`);
      for (const id of staleClaimIds(entry.bundle_report)) this.#stale.add(`${entry.id}/${id}`);
    }
  }

  /** Nothing if the run needs evaluating for this deadline. Throws if the manifest cannot tell. */
  whyNeedless(claimId: string, fireAtMs: number): Needless | undefined {
    const claim = this.#live.get(claimId);
    if (claim === undefined) {
      if (this.#superseded.has(claimId)) return "superseded";
      if (this.#stale.has(claimId)) return "already-stale";
      if (this.#isPartial) throw new Error(`${this.#path} has evidence that cannot be read, which may hold the claim`);
      return "claim-gone";
    }
    const deadline = deadlineOf(claim, fireAtMs);
    if (typeof deadline === "number") return deadline > fireAtMs ? "deadline-moved" : undefined;
    if (deadline.reason === "no-deadline") return "claim-gone";
    throw new Error(`the claim in ${this.#path} cannot be read: ${deadline.message}`);
  }
}

function isMissing(path: string): Promise<boolean> {
  return stat(path).then(
    () => false,
    ({ code }: NodeJS.ErrnoException) => code === "ENOENT" || code === "ENAMETOOLONG",
  );
}
