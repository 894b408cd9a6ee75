import { invalid } from "../core/errors.js";

const URL_SCHEME = /^([a-z][a-z0-9+]*):\/\//i;
/** Taken for a directory, such a text would give each process one of its own, named after the password. */
const MEANT_FOR_A_DATABASE = /:\/\/|^postgres(ql)?:|(^|[\s;])(host|dbname|password)\s*=/i;

/** The URL in a location that is a directory or a database. Absent for a directory. It does not load the driver. */
export function findPostgresUrl(location: string, field: string, remedy: string): string | undefined {
  // A URL from a secret's file comes with that file's line end, and perhaps a BOM.
  const url = location.trim();
  const scheme = URL_SCHEME.exec(url)?.[1];
  if (scheme && /^postgres(ql)?$/i.test(scheme)) return url;
  if (scheme) throw invalid(`${field}: there is no ${scheme}:// store; ${remedy}`);
  if (MEANT_FOR_A_DATABASE.test(url)) {
    throw invalid(`${field}: looks like a database's address, but does not start with postgres://; ${remedy}`);
  }
  return undefined;
}
