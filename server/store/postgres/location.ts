import pg from "pg";
import { invalid, quote, TocsinError } from "../../engine/errors.js";

const SCHEMA_NAME = /^(?!pg_)[a-z_][a-z0-9_]{0,62}$/;
/** An `@` past the host is the rest of a password with a raw `/`, `?` or `#`, and would be shown as a name. */
const STRAY_AT_SIGN = /^[^/]*\/\/[^/?#]*[/?#].*@/s;

export interface Location {
  /** May hold the password: never show it. */
  readonly url: string;
  readonly schema: string;
  /** Safe to show. */
  readonly label: string;
}

/** `field` names the flag or option that gave the URL. */
export function parseLocation(url: string, field: string): Location {
  const address = STRAY_AT_SIGN.test(url) ? undefined : addressOf(url, field);
  if (!address) {
    throw invalid(
      `${field}: is not a PostgreSQL URL; write postgres://USER@HOST:PORT/DATABASE, and percent-encode any @, /, ? or # in its parts`,
    );
  }
  const schema = new URLSearchParams(url.split("?")[1]).get("schema") ?? "tocsin";
  if (!SCHEMA_NAME.test(schema)) {
    throw invalid(
      `${field}: the schema ${quote(schema)} must be up to 63 of a-z, 0-9 and _, and not start with a digit or pg_`,
    );
  }
  return { url, schema, label: `${address} (schema ${schema})` };
}

function addressOf(url: string, field: string): string | undefined {
  try {
    const { host, port, database } = new pg.Client({ connectionString: url });
    return `${host}:${port}/${database}`;
  } catch (error) {
    // Any other error may quote the URL, so it is not passed on.
    const { path, code } = error as NodeJS.ErrnoException;
    if (path) throw invalid(`${field}: cannot read ${quote(path)} (${code}); check the URL's certificate paths`);
    return undefined;
  }
}

export function refusal({ label }: Location, problem: string): TocsinError {
  return new TocsinError("failed_precondition", `the PostgreSQL store at ${label} ${problem}`);
}
