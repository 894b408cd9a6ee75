import type { DeadlineKey } from "../../engine/records.js";
import { arrayOf, idArray } from "./arrays.js";
import type { Session } from "./session.js";

/** Tells one transaction which deadlines have fired. Most lie ahead, and one look at their source rules them out. */
export class FiredDeadlines {
  readonly #session: Session;
  readonly #nowMs: number;
  /** Those with no fire that is scheduled after `nowMs`. */
  readonly #clearSources = new Set<string>();

  /** Any `nowMs` gives the same answers. The present gives them soonest. */
  constructor(session: Session, nowMs: number) {
    this.#session = session;
    this.#nowMs = nowMs;
  }

  /** Send it behind the locks on the sources' deadlines, so that it sees the fires of a tick that held them. */
  async survey(sources: readonly string[]): Promise<void> {
    const rows = await this.#session.rows<[number]>(
      `SELECT position::integer - 1 FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (source, position),
      LATERAL (SELECT FROM fires WHERE source = wanted.source AND scheduled_at_ms > $2 LIMIT 1) AS found`,
      [idArray(sources), this.#nowMs],
    );
    for (const source of sources) this.#clearSources.add(source);
    for (const [index] of rows) this.#clearSources.delete(sources[index] as string);
  }

  async have(keys: readonly DeadlineKey[]): Promise<boolean[]> {
    const doubtful = keys.filter(({ source, fireAtMs }) => fireAtMs <= this.#nowMs || !this.#clearSources.has(source));
    if (doubtful.length === 0) return keys.map(() => false);
    const rows = await this.#session.rows<[number]>(
      `SELECT position::integer - 1
      FROM unnest($1::bytea[], $2::bytea[], $3::bigint[]) WITH ORDINALITY AS wanted (source, claim_id, at_ms, position),
      LATERAL (
        SELECT FROM fires WHERE (source, claim_id, scheduled_at_ms) = (wanted.source, wanted.claim_id, at_ms) LIMIT 1
      ) AS found`,
      [
        idArray(doubtful.map(({ source }) => source)),
        idArray(doubtful.map(({ claimId }) => claimId)),
        arrayOf(
          "bigint",
          doubtful.map(({ fireAtMs }) => fireAtMs),
        ),
      ],
    );
    const fired = new Set(rows.map(([index]) => doubtful[index]));
    return keys.map((key) => fired.has(key));
  }
}
