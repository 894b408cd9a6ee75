import type { Session } from "../../../postgres/session.js";
import { FIRED_SCOPE, fireAtMsIn, firedMarkKey } from "../../engine/marks.js";
import type { DeadlineKey } from "../../engine/records.js";
import { arrayOf, idArray } from "./arrays.js";

// A deadline has fired if it has a fire or a fired mark. Pruning swaps the one for the other in one commit, and locks no
// source. So every statement that looks for fires also reads, in the same snapshot, how far the marks reach: a fire that
// it misses has its mark within that reach by then. Only deadlines within it are looked up among the marks.

const LAST_FIRED_MARK = `(SELECT name FROM marks WHERE scope = '${FIRED_SCOPE}' ORDER BY name DESC LIMIT 1)`;

/** The positions of what has a fire, and the name of the last fired mark. */
type Found = [positions: number[], lastMark: Buffer | null];

/** Tells one transaction which deadlines have fired. Most lie ahead, and one look at their source rules them out. */
export class FiredDeadlines {
  readonly #session: Session;
  readonly #nowMs: number;
  /** Those with no fire and no mark of a deadline after `nowMs`. */
  readonly #clearSources = new Set<string>();

  /** Any `nowMs` gives the same answers. The present gives them soonest. */
  constructor(session: Session, nowMs: number) {
    this.#session = session;
    this.#nowMs = nowMs;
  }

  /** Send it behind the locks on the sources' deadlines, so that it sees the fires of a tick that held them. */
  async survey(sources: readonly string[]): Promise<void> {
    const { positions, markedThroughMs } = await this.#findFires(
      `unnest($1::bytea[]) WITH ORDINALITY AS wanted (source, position),
      LATERAL (SELECT FROM fired_deadlines WHERE source = wanted.source AND scheduled_at_ms > $2 LIMIT 1) AS found`,
      [idArray(sources), this.#nowMs],
    );
    if (markedThroughMs > this.#nowMs) return;
    for (const source of sources) this.#clearSources.add(source);
    for (const position of positions) this.#clearSources.delete(sources[position] as string);
  }

  async have(keys: readonly DeadlineKey[]): Promise<boolean[]> {
    const doubtful = keys.filter(({ source, fireAtMs }) => fireAtMs <= this.#nowMs || !this.#clearSources.has(source));
    if (doubtful.length === 0) return keys.map(() => false);
    const { positions, markedThroughMs } = await this.#findFires(
      `unnest($1::bytea[], $2::bytea[], $3::bigint[]) WITH ORDINALITY AS wanted (source, claim_id, at_ms, position),
      LATERAL (
        SELECT FROM fired_deadlines
        WHERE (source, claim_id, scheduled_at_ms) = (wanted.source, wanted.claim_id, at_ms) LIMIT 1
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
    const fired = new Set(positions.map((position) => doubtful[position]));
    const old = doubtful.filter((key) => key.fireAtMs <= markedThroughMs && !fired.has(key));
    for (const position of await this.#findMarks(old)) fired.add(old[position]);
    return keys.map((key) => fired.has(key));
  }

  async #findFires(from: string, values: unknown[]): Promise<{ positions: number[]; markedThroughMs: number }> {
    const text = `SELECT ARRAY(SELECT position::integer - 1 FROM ${from}), ${LAST_FIRED_MARK}`;
    const [positions, lastMark] = (await this.#session.rows<Found>(text, values))[0] as Found;
    const markedThroughMs = lastMark ? fireAtMsIn(lastMark.toString()) : -1;
    return { positions, markedThroughMs };
  }

  async #findMarks(keys: readonly DeadlineKey[]): Promise<number[]> {
    if (keys.length === 0) return [];
    const rows = await this.#session.rows<[number]>(
      `SELECT position::integer - 1 FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (name, position),
      LATERAL (SELECT FROM marks WHERE scope = '${FIRED_SCOPE}' AND name = wanted.name LIMIT 1) AS found`,
      [idArray(keys.map((key) => firedMarkKey(key).name))],
    );
    return rows.map(([position]) => position);
  }
}
