import { userInfo } from "node:os";
import { invalid, quote, TocsinError } from "../core/errors.js";
import { sslModeOf, tlsOptionsOf } from "./credentials.js";
import { type Address, type Keyword, UrlSettings } from "./url-settings.js";

const SCHEMA_NAME = /^(?!pg_)[a-z_][a-z0-9_]{0,62}$/;
const DEFAULT_PORT = 5432;
const MAX_PORT = 65_535;
/** The longest idle time before a keepalive that Linux takes. */
const MAX_SECONDS = 32_767;

export interface Location {
  readonly settings: UrlSettings;
  /** In the order in which to try them. */
  readonly addresses: readonly Address[];
  readonly user: string;
  readonly database: string;
  readonly connectTimeoutMs: number | undefined;
  readonly keepAliveIdleMs: number | undefined;
  readonly schema: string;
  /** Safe to show. */
  readonly label: string;
}

/** `field` names the flag or option that gave the URL. */
export function parseLocation(url: string, field: string): Location {
  const settings = new UrlSettings(url, field);
  const schema = settings.get("schema") ?? "tocsin";
  if (!SCHEMA_NAME.test(schema)) {
    throw invalid(
      `${field}: the schema ${quote(schema)} must be up to 63 of a-z, 0-9 and _, and not start with a digit or pg_`,
    );
  }
  const addresses = addressesOf(settings);
  // Reading the certificates here reports a wrong path as the URL's fault, and not as the server's.
  if (sslModeOf(settings) !== "disable" && !addresses.every(isSocket)) tlsOptionsOf(settings);
  const user = settings.get("user") ?? systemUser(settings);
  const database = settings.get("dbname") ?? user;
  return {
    settings,
    addresses,
    user,
    database,
    connectTimeoutMs: millisecondsOf(settings, "connect_timeout"),
    keepAliveIdleMs: millisecondsOf(settings, "keepalives_idle"),
    schema,
    label: `${addresses.map(showAddress).join(",")}/${database} (schema ${schema})`,
  };
}

export function isSocket({ host }: Address): boolean {
  return host.startsWith("/");
}

export function showAddress({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

export function refusal({ label }: Location, problem: string): TocsinError {
  return new TocsinError("failed_precondition", `the PostgreSQL store at ${label} ${problem}`);
}

function addressesOf(settings: UrlSettings): Address[] {
  const hosts = (settings.get("host") ?? "").split(",");
  const ports = (settings.get("port") ?? "").split(",");
  if (ports.length > 1 && ports.length !== hosts.length) {
    throw settings.refuse("port", `lists ${ports.length} ports for ${hosts.length} hosts; give one, or one for each`);
  }
  return hosts.map((host, index) => {
    // Without a host, psql uses a socket in a folder that was chosen when it was compiled.
    if (!host) throw settings.refuse("host", "is missing; name one, or a socket's folder as in ?host=/run/postgresql");
    if (host.startsWith("@")) throw settings.refuse("host", "an abstract socket is not supported; name a folder");
    const port = ports[index] ?? ports[0];
    return { host, port: port ? wholeNumber(settings, "port", port, MAX_PORT) : DEFAULT_PORT };
  });
}

function millisecondsOf(settings: UrlSettings, keyword: Keyword): number | undefined {
  const seconds = settings.get(keyword);
  return seconds === undefined ? undefined : 1000 * wholeNumber(settings, keyword, seconds, MAX_SECONDS);
}

function wholeNumber(settings: UrlSettings, keyword: Keyword, text: string, most: number): number {
  const number = /^\s*\d+\s*$/.test(text) ? Number(text) : 0;
  if (number < 1 || number > most) throw settings.refuse(keyword, `must be a whole number from 1 to ${most}`);
  return number;
}

function systemUser(settings: UrlSettings): string {
  try {
    return userInfo().username;
  } catch {
    throw settings.refuse("user", "is missing, and this process's user has no name; write postgres://USER@HOST");
  }
}
