import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { type ConnectionOptions, createSecureContext, type SecureVersion } from "node:tls";
import { quote } from "../core/errors.js";
import type { Address, Keyword, UrlSettings } from "./url-settings.js";

// The certificates and the password file, from where psql takes them. They are read for each new connection, so
// they can be replaced while a replica runs.

/** Where the usual builds of psql look for a socket. A password file calls that place `localhost`. */
const DEFAULT_SOCKET_FOLDERS = ["/var/run/postgresql", "/run/postgresql", "/tmp"];
const PASSWORD_LINE = /^((?:\\.|[^:\\])*):((?:\\.|[^:\\])*):((?:\\.|[^:\\])*):((?:\\.|[^:\\])*):((?:\\.|[^:])*)/;

export function sslModeOf(settings: UrlSettings): string {
  const mode = settings.get("sslmode");
  if (settings.get("sslrootcert") !== "system") return mode ?? "prefer";
  // Anyone can get a certificate from a public authority, so only the name in it proves anything.
  if (mode && mode !== "verify-full") throw settings.refuse("sslmode", "must be verify-full with sslrootcert=system");
  return "verify-full";
}

/** In every mode, the server's certificate is checked if there is a root certificate to check it by. */
export function tlsOptionsOf(settings: UrlSettings): ConnectionOptions {
  const mode = sslModeOf(settings);
  const isPublic = settings.get("sslrootcert") === "system";
  const ca = isPublic ? undefined : readPem(settings, "sslrootcert", "root.crt");
  const isChecked = isPublic || ca !== undefined;
  if (!isChecked && mode.startsWith("verify-")) {
    throw settings.refuse(
      "sslmode",
      `${mode} needs a root certificate; add sslrootcert=FILE, or sslrootcert=system for a public authority`,
    );
  }
  const crl = isChecked ? readPem(settings, "sslcrl", "root.crl") : undefined;
  const cert = readPem(settings, "sslcert", "postgresql.crt");
  const key = cert && readPem(settings, "sslkey", "postgresql.key");
  if (cert && !key) throw settings.refuse("sslkey", "is missing; name the key of the client certificate");
  const options = {
    ca,
    // Node reads only the first list of each text.
    crl: crl?.match(/-----BEGIN X509 CRL-----[^-]*-----END X509 CRL-----/g) ?? crl,
    cert,
    key,
    passphrase: settings.get("sslpassword"),
    minVersion: settings.get("ssl_min_protocol_version") as SecureVersion | undefined,
    maxVersion: settings.get("ssl_max_protocol_version") as SecureVersion | undefined,
  };
  try {
    return {
      secureContext: createSecureContext(options),
      rejectUnauthorized: isChecked,
      ...(mode !== "verify-full" && { checkServerIdentity: () => undefined }),
    };
  } catch (error) {
    const { message } = error as Error;
    if (message.includes("CRL")) throw settings.refuse("sslcrl", `cannot be used (${message})`);
    throw settings.refuse("sslcert", `cannot be used (${message}); check it, sslkey and sslpassword`);
  }
}

export function passwordOf(settings: UrlSettings, address: Address, database: string, user: string): string {
  const hosts = DEFAULT_SOCKET_FOLDERS.includes(address.host) ? [address.host, "localhost"] : [address.host];
  const wanted = [hosts, [`${address.port}`], [database], [user]];
  const password = settings.get("password") ?? lookUpPassword(settings, wanted);
  if (password) return password;
  throw new Error("the server asks for a password; give it in PGPASSWORD, the URL or a password file");
}

/** `wanted` lists what each of a line's first four fields may say. The first line that fits counts. */
function lookUpPassword(settings: UrlSettings, wanted: readonly string[][]): string | undefined {
  const path = settings.get("passfile") ?? findAtHome(".pgpass");
  if (!path) return undefined;
  const text = readText(settings, "passfile", path);
  if (process.platform !== "win32" && statSync(path).mode & 0o077) {
    throw settings.refuse("passfile", `others have access to ${quote(path)}; chmod it to 0600`);
  }
  const unescaped = (field: string) => field.replace(/\\(.)/g, "$1");
  for (const line of text.split(/\r?\n/)) {
    const fields = PASSWORD_LINE.exec(line)?.slice(1);
    const password = fields?.pop();
    if (fields?.every((field, index) => field === "*" || wanted[index]?.includes(unescaped(field)))) {
      return password && unescaped(password);
    }
  }
  return undefined;
}

/** A file that is named must exist, where psql would go on without it. */
function readPem(settings: UrlSettings, keyword: Keyword, defaultName: string): string | undefined {
  const path = settings.get(keyword) ?? findAtHome(".postgresql", defaultName);
  if (!path) return undefined;
  const text = readText(settings, keyword, path);
  // Node would take an empty file of root certificates as leave to trust the public authorities.
  if (!text.includes("-----BEGIN ")) throw settings.refuse(keyword, `${quote(path)} is not a PEM file`);
  return text;
}

function readText(settings: UrlSettings, keyword: Keyword, path: string): string {
  try {
    return new TextDecoder().decode(readFileSync(path));
  } catch (error) {
    throw settings.refuse(keyword, `cannot read ${quote(path)} (${(error as NodeJS.ErrnoException).code})`);
  }
}

function findAtHome(...names: string[]): string | undefined {
  try {
    const path = join(homedir(), ...names);
    return existsSync(path) ? path : undefined;
  } catch {
    // A container's user may have no home.
    return undefined;
  }
}
