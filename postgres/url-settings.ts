import { invalid, quote, type TocsinError } from "../core/errors.js";

// Reads a URL by the rules of libpq, the library behind psql. They differ from a browser's and from the driver's:
// hosts come in lists, `+` is no space, a parameter overrides the part before it, and a PG* variable fills each gap.
// A setting that Tocsin cannot honour is refused, since ignoring one could reach another server or drop a protection.

interface Rule {
  readonly variable?: string;
  /** The values that are honoured. Default: all. */
  readonly values?: readonly string[];
}

const TLS_VERSIONS = ["TLSv1.2", "TLSv1.3"];
const RULES = {
  schema: {},
  host: { variable: "PGHOST" },
  port: { variable: "PGPORT" },
  dbname: { variable: "PGDATABASE" },
  user: { variable: "PGUSER" },
  password: { variable: "PGPASSWORD" },
  passfile: { variable: "PGPASSFILE" },
  options: { variable: "PGOPTIONS" },
  application_name: { variable: "PGAPPNAME" },
  fallback_application_name: {},
  connect_timeout: { variable: "PGCONNECT_TIMEOUT" },
  keepalives: { values: ["0", "1"] },
  keepalives_idle: {},
  target_session_attrs: { variable: "PGTARGETSESSIONATTRS", values: ["any", "primary", "read-write"] },
  channel_binding: { variable: "PGCHANNELBINDING", values: ["disable", "prefer", "require"] },
  sslmode: { variable: "PGSSLMODE", values: ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] },
  sslrootcert: { variable: "PGSSLROOTCERT" },
  sslcrl: { variable: "PGSSLCRL" },
  sslcert: { variable: "PGSSLCERT" },
  sslkey: { variable: "PGSSLKEY" },
  sslpassword: {},
  ssl_min_protocol_version: { variable: "PGSSLMINPROTOCOLVERSION", values: TLS_VERSIONS },
  ssl_max_protocol_version: { variable: "PGSSLMAXPROTOCOLVERSION", values: TLS_VERSIONS },
  // These may only spell out what Tocsin does anyway.
  client_encoding: { variable: "PGCLIENTENCODING", values: ["UTF8", "utf8", "UTF-8", "utf-8", "auto"] },
  gssencmode: { variable: "PGGSSENCMODE", values: ["disable", "prefer"] },
  load_balance_hosts: { variable: "PGLOADBALANCEHOSTS", values: ["disable"] },
  sslcertmode: { variable: "PGSSLCERTMODE", values: ["allow"] },
  sslcompression: { variable: "PGSSLCOMPRESSION", values: ["0"] },
  sslnegotiation: { variable: "PGSSLNEGOTIATION", values: ["postgres"] },
  sslsni: { variable: "PGSSLSNI", values: ["1"] },
} satisfies Record<string, Rule>;

/** The rest of libpq's variables that decide where or how it connects. */
const REFUSED_VARIABLES = [
  "PGGSSDELEGATION",
  "PGGSSLIB",
  "PGHOSTADDR",
  "PGKRBSRVNAME",
  "PGMAXPROTOCOLVERSION",
  "PGMINPROTOCOLVERSION",
  "PGREQUIREAUTH",
  "PGREQUIREPEER",
  "PGREQUIRESSL",
  "PGSERVICE",
  "PGSSLCRLDIR",
];

/** An `@` in any other place is the rest of a password with a raw `@`, `/` or `?`, and would be shown as a name. */
const URL_PARTS = /^[a-z]+:\/\/(?:([^:@/?#]*)(?::([^@/?#]*))?@)?([^@/?]*)(?:\/([^@?]*))?(?:\?([^@]*))?$/i;
const HOST_AND_PORT = /^(?:\[([^\]]+)\]|([^:[\]]*))(?::(\d*))?$/;

export interface Address {
  /** A name, an IP address, or the folder of a Unix socket. */
  readonly host: string;
  readonly port: number;
}

export type Keyword = keyof typeof RULES;

/** What a URL and the environment say, by libpq's keywords. It holds the password in a private field. */
export class UrlSettings {
  readonly #field: string;
  readonly #values = new Map<string, string>();
  readonly #variables = new Map<string, string>();

  /** `field` names the flag or option that gave the URL. */
  constructor(url: string, field: string) {
    this.#field = field;
    this.#readUrl(url);
    const refused = REFUSED_VARIABLES.find((variable) => process.env[variable]);
    if (refused) throw invalid(`${field}: the variable ${refused} is not supported; unset it for Tocsin`);
    for (const [keyword, { variable, values }] of Object.entries(RULES) as [Keyword, Rule][]) {
      const inherited = variable && process.env[variable];
      if (inherited && !this.#values.has(keyword)) {
        this.#values.set(keyword, inherited);
        this.#variables.set(keyword, variable);
      }
      const value = this.#values.get(keyword);
      if (values && value !== undefined && !values.includes(value)) {
        throw this.refuse(keyword, `${quote(value)} is not supported; use ${values.join(", ")}`);
      }
    }
  }

  /** Absent if it is empty, which asks for the default. */
  get(keyword: Keyword): string | undefined {
    return this.#values.get(keyword) || undefined;
  }

  /** Names the setting as the user gave it: by its keyword or its variable. */
  refuse(keyword: Keyword, problem: string): TocsinError {
    return invalid(`${this.#field}: ${this.#variables.get(keyword) ?? keyword}: ${problem}`);
  }

  #readUrl(url: string): void {
    const [whole, user, password, addresses = "", dbname, query] = URL_PARTS.exec(url) ?? [];
    if (!whole) throw this.#malformed();
    const pairs = addresses.split(",").map((address) => {
      const [whole, bracketed, name = "", port = ""] = HOST_AND_PORT.exec(address) ?? [];
      if (whole === undefined) throw this.#malformed();
      return { host: bracketed ?? name, port };
    });
    const host = pairs.map(({ host }) => host).join(",");
    const port = pairs.map(({ port }) => port).join(",");
    for (const [keyword, value] of Object.entries({ user, password, host, port, dbname })) {
      if (value) this.#values.set(keyword, this.#decode(value));
    }
    let followsSecret = false;
    for (const parameter of query?.split("&").filter(Boolean) ?? []) {
      const [keyword = "", value, ...rest] = parameter.split("=").map((part) => this.#decode(part));
      if (value === undefined || rest.length > 0) throw this.#malformed();
      if (keyword === "ssl" && value === "true") this.#values.set("sslmode", "require");
      else if (Object.hasOwn(RULES, keyword)) this.#values.set(keyword, value);
      else {
        // It could be the rest of a password with a raw `&`.
        const name = followsSecret ? "a parameter after the password" : `the parameter ${quote(keyword)}`;
        throw invalid(`${this.#field}: ${name} is not supported; remove it from the URL`);
      }
      followsSecret = keyword.endsWith("password");
    }
  }

  #decode(text: string): string {
    if (text.includes("%00")) throw this.#malformed();
    try {
      return decodeURIComponent(text);
    } catch {
      throw this.#malformed();
    }
  }

  /** It quotes nothing, since any part of such a URL could be the password. */
  #malformed(): TocsinError {
    return invalid(
      `${this.#field}: is not a PostgreSQL URL; write postgres://USER@HOST:PORT/DATABASE?NAME=VALUE, and percent-encode any @, /, ?, #, &, = or % in its parts`,
    );
  }
}
