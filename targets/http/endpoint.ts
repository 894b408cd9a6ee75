// Checks the options of an HTTP target, and turns them into what each request needs.

import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { unescape as percentDecode } from "node:querystring";
import { urlToHttpOptions } from "node:url";
import { getSystemErrorMap } from "node:util";
import { Code, ConnectError } from "@connectrpc/connect";
import { SecretFileReader } from "../../core/secret-files.js";
import { badOption, textEntries } from "../target.js";

const METHODS = ["POST", "PUT", "PATCH", "DELETE", "GET", "HEAD"];
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t -~]*$/;
const OWN_HEADER =
  /^(?:content-length|transfer-encoding|idempotency-key|tocsin-fire-.*|webhook-(?:id|timestamp|signature))$/;
const SIGNING_SECRET = /^(?:whsec_)?((?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{4}|[A-Za-z\d+/]{3}=|[A-Za-z\d+/]{2}==))$/;
/** Under the five seconds after which many servers close an idle connection, so that none closes under a request. */
const IDLE_CONNECTION_MS = 4000;
/** A shorter value, as in `?v=2`, guards nothing, and would be found in every answer. */
const MIN_SECRET_LENGTH = 4;

const files = new SecretFileReader({ statSync, readFileSync, getSystemErrorMap, createPrivateKey, X509Certificate });

export interface EndpointOptions {
  /** `http://` or `https://`. A user and password in it are sent as basic authentication. */
  url: string;
  /** The URL's path is a secret too, as that of a chat's webhook is. Default: false. */
  secretPath?: boolean | undefined;
  /** Default: `POST`. `GET` and `HEAD` send no payload. */
  method?: string | undefined;
  /** Sent with each request. Their values are treated as secrets. */
  headers?: Readonly<Record<string, string>> | undefined;
  /** A file with a Standard Webhooks secret (`whsec_` and base64) on each line. Default: requests are not signed. */
  secretFile?: string | undefined;
  /** Such a secret itself, in place of `secretFile`. */
  secret?: string | undefined;
  /** A PEM file of the authorities to trust. Default: those that Node trusts. */
  caFile?: string | undefined;
}

export interface Endpoint {
  readonly send: typeof http.request;
  readonly request: http.RequestOptions;
  readonly method: string;
  /** By names in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  readonly signingKeys: readonly Buffer[];
  readonly origin: string;
  /** As far as it may be shown. */
  readonly path: string;
  /** What must be masked if an answer repeats it. */
  readonly secrets: readonly Buffer[];
}

export function endpointOf(options: EndpointOptions): Endpoint {
  const url = urlOf(options.url);
  const method = String(options.method ?? "POST").toUpperCase();
  if (!METHODS.includes(method)) throw badOption("method", `is not known; use one of ${METHODS.join(", ")}`);
  const headers = headersOf(options.headers);
  const signingKeys = signingKeysOf(options);
  const userInfo = [url.username, url.password].map((part) => percentDecode(part));
  if (url.username || url.password) {
    if (headers.authorization) throw badOption("url", "has a user, and headers has Authorization; keep one of them");
    headers.authorization = `Basic ${Buffer.from(userInfo.join(":")).toString("base64")}`;
  }
  const secrets = [
    ...userInfo,
    url.username,
    url.password,
    ...url.search
      .slice(1)
      .split("&")
      .map((pair) => pair.slice(pair.indexOf("=") + 1)),
    ...url.searchParams.values(),
    ...(options.secretPath ? url.pathname.split("/").flatMap((part) => [part, percentDecode(part)]) : []),
    // An answer may repeat a token without the "Bearer" before it.
    ...Object.values(headers).flatMap((value) => [value, value.slice(value.indexOf(" ") + 1)]),
    ...signingKeys.map((key) => key.toString("base64")),
  ];
  url.username = "";
  url.password = "";

  const { caFile } = options;
  const secure = url.protocol === "https:";
  if (caFile !== undefined && !secure) throw badOption("caFile", "needs an https:// URL");
  const ca = caFile === undefined ? undefined : reading(() => files.certificates({ field: "caFile", path: caFile }));
  const pooling = { keepAlive: true, timeout: IDLE_CONNECTION_MS };
  const agent = secure ? new https.Agent({ ...pooling, ca }) : new http.Agent(pooling);
  const { hostname, port, path } = urlToHttpOptions(url);
  return {
    send: secure ? https.request : http.request,
    request: { hostname, port, path, method, agent },
    method,
    headers,
    signingKeys,
    origin: url.origin,
    path: options.secretPath ? "" : url.pathname,
    secrets: [...new Set(secrets)].filter((text) => text.length >= MIN_SECRET_LENGTH).map((text) => Buffer.from(text)),
  };
}

function urlOf(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw badOption("url", "is not an HTTP URL; give one such as https://example.com/hook");
}

function headersOf(table: EndpointOptions["headers"]): Record<string, string> {
  const headers = new Map<string, string>();
  for (const [givenName, givenValue] of textEntries(table, "headers")) {
    // A whole "Name: value" in place of the name is a common slip, so a bad name is not quoted.
    if (!HEADER_NAME.test(givenName)) throw badOption("headers", "has a bad name; use letters, digits and hyphens");
    const [name, value, field] = [givenName.toLowerCase(), givenValue.trim(), `headers.${givenName}`];
    if (OWN_HEADER.test(name)) throw badOption(field, "is set by Tocsin; leave it out");
    if (headers.has(name)) throw badOption(field, "is given twice; keep one");
    if (!HEADER_VALUE.test(value)) throw badOption(field, "is not a header's value; use one line of ASCII");
    headers.set(name, value);
  }
  return Object.fromEntries(headers);
}

function signingKeysOf({ secret, secretFile }: EndpointOptions): Buffer[] {
  if (secret !== undefined && secretFile !== undefined) throw badOption("secret", "is given with secretFile; keep one");
  if (secret !== undefined) return [signingKeyOf(String(secret).trim(), "secret")];
  if (secretFile === undefined) return [];
  const lines = reading(() => files.tokens({ field: "secretFile", path: secretFile }));
  return lines.map((line) => signingKeyOf(line, "secretFile"));
}

function signingKeyOf(secret: string, field: string): Buffer {
  const base64 = SIGNING_SECRET.exec(secret)?.[1];
  if (base64 !== undefined) return Buffer.from(base64, "base64");
  throw badOption(field, 'is not a Standard Webhooks secret; make one with: echo "whsec_$(openssl rand -base64 32)"');
}

/** Gives a file's fault the same type as that of any other option. */
function reading<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw ConnectError.from(error, Code.InvalidArgument);
  }
}
