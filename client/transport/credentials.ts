import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { createSecureContext, type SecureContext } from "node:tls";
import { getSystemErrorMap } from "node:util";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { isToken, type SecretFile, SecretFileReader, TOKEN_RULE } from "../../core/secret-files.js";

const REREAD_MS = 1000;

const secretFiles = new SecretFileReader({
  statSync,
  readFileSync,
  getSystemErrorMap,
  createPrivateKey,
  X509Certificate,
});

export interface CredentialOptions {
  /** Sent with every call. Default, if there is no token file: `TOCSIN_TOKEN`. */
  token?: string;
  /** A file whose first token is sent, and which may change. Default: `TOCSIN_TOKEN_FILE`. */
  tokenFile?: string;
  /** The PEM authorities to trust in place of Node's. Default: `TOCSIN_TLS_CA`. */
  tlsCaFile?: string;
  /** A PEM certificate chain, for mutual TLS. Default: `TOCSIN_TLS_CLIENT_CERT`. */
  tlsClientCertFile?: string;
  /** Its PEM private key. Default: `TOCSIN_TLS_CLIENT_KEY`. */
  tlsClientKeyFile?: string;
}

/** Gives what the files hold now. */
export type Current<T> = () => T;

/** Unlike `invalid`, this never shows the value. */
const refusal = (message: string) => new ConnectError(message, Code.InvalidArgument);

/** The Authorization header, if there is a token. */
export function authorizationOf(options: CredentialOptions, env = process.env): Current<string> | undefined {
  if (options.token !== undefined) {
    if (options.tokenFile !== undefined) throw refusal("token and tokenFile are both given: leave one out");
    return fixedToken(options.token, "token");
  }
  const file = fileOf("tokenFile", options.tokenFile, "TOCSIN_TOKEN_FILE", env);
  if (file) return following(() => `Bearer ${secretFiles.tokens(file)[0]}`);
  return env.TOCSIN_TOKEN ? fixedToken(env.TOCSIN_TOKEN, "TOCSIN_TOKEN") : undefined;
}

/** The TLS settings, if any file is named. */
export function secureContextOf(options: CredentialOptions): Current<SecureContext> | undefined {
  const ca = fileOf("tlsCaFile", options.tlsCaFile, "TOCSIN_TLS_CA");
  const cert = fileOf("tlsClientCertFile", options.tlsClientCertFile, "TOCSIN_TLS_CLIENT_CERT");
  const key = fileOf("tlsClientKeyFile", options.tlsClientKeyFile, "TOCSIN_TLS_CLIENT_KEY");
  if (!ca && !cert && !key) return undefined;
  if (!cert !== !key) throw refusal("a client certificate needs both tlsClientCertFile and tlsClientKeyFile");
  return following(() =>
    createSecureContext({ ca: ca && secretFiles.certificates(ca), ...(cert && key && secretFiles.keyPair(cert, key)) }),
  );
}

/** Adds the header to each call that brings none of its own. */
export function authorized(transport: Transport, authorization: Current<string> | undefined): Transport {
  if (!authorization) return transport;
  const complete = (given: ConstructorParameters<typeof Headers>[0]): Headers => {
    const headers = new Headers(given);
    if (!headers.has("authorization")) headers.set("authorization", authorization());
    return headers;
  };
  return {
    unary: (method, signal, timeoutMs, headers, ...rest) =>
      transport.unary(method, signal, timeoutMs, complete(headers), ...rest),
    stream: (method, signal, timeoutMs, headers, ...rest) =>
      transport.stream(method, signal, timeoutMs, complete(headers), ...rest),
  };
}

function fileOf(field: string, path: string | undefined, variable: string, env = process.env): SecretFile | undefined {
  if (path !== undefined) return { field, path };
  return env[variable] ? { field: variable, path: env[variable] } : undefined;
}

function fixedToken(given: unknown, field: string): Current<string> {
  const token = typeof given === "string" ? given.trim() : "";
  if (!isToken(token)) throw refusal(`${field}: is not a token; ${TOKEN_RULE}`);
  return () => `Bearer ${token}`;
}

/** Only the first read must succeed: a later one may catch a file in mid-rewrite, and then the last value stays. */
function following<T>(read: () => T): Current<T> {
  let value: T;
  try {
    value = read();
  } catch (error) {
    throw refusal((error as Error).message);
  }
  let readAtMs = performance.now();
  return () => {
    if (performance.now() - readAtMs < REREAD_MS) return value;
    readAtMs = performance.now();
    try {
      value = read();
    } catch {
      // The server judges whether the last value is still good.
    }
    return value;
  };
}
