// Sends one request for each attempt at a fire. The status alone decides the outcome. The body is only kept for people
// to read, so no more of it is read, or waited for, than that is worth.

import { createHmac } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { checkKeys } from "../../client/arguments.js";
import { type FireHandler, HandlerError, PermanentError } from "../../client/worker/handler.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { factsOf, isDryRun, onStop, payloadJsonOf, timeoutMsOf } from "../target.js";
import { type Endpoint, type EndpointOptions, endpointOf } from "./endpoint.js";

const OPTIONS = ["url", "secretPath", "method", "headers", "secretFile", "secret", "caFile", "timeout"];
const KEPT_BODY_BYTES = 4096;
const BODY_WAIT_MS = 1000;
const MAX_RETRY_AFTER_MS = 86_400_000;
const GONE = 410;
/** All but visible ASCII, and the percent sign itself, so that decoding gives the text back. */
const UNFIT_FOR_HEADER = /[^!-$&-~]+/g;

export interface HttpTargetOptions extends EndpointOptions {
  /** How long to wait for an answer, unless the fire's job has a timeout. Default: 30 s. */
  timeout?: string | number | undefined;
}

/** A handler that sends each fire's payload to a URL. Throws at once if an option is wrong. */
export function httpTarget(options: HttpTargetOptions): FireHandler {
  checkKeys(options, "options", OPTIONS);
  const endpoint = endpointOf(options);
  const timeoutMs = timeoutMsOf(options.timeout ?? "30s");
  const { method, origin, path } = endpoint;
  const sendsBody = method !== "GET" && method !== "HEAD";

  return async (fire, { signal }) => {
    // Many servers refuse a JSON body that is empty or null.
    const body = sendsBody ? (payloadJsonOf(fire) ?? "{}") : "";
    const headers = headersFor(endpoint, fire, body);
    if (isDryRun(fire)) {
      const bodyBytes = Buffer.byteLength(body);
      return { dryRun: true, method, url: origin + path, headers: Object.keys(headers), bodyBytes };
    }
    signal.throwIfAborted();
    const answer = await exchange(endpoint, headers, body, (stop) => onStop(fire, signal, timeoutMs, stop));
    const status = answer.response.statusCode as number;
    const result = { status, body: excerptOf(answer.bodyStart, endpoint.secrets) };
    if (status >= 200 && status < 300) return result;
    const hint = status >= 300 && status < 400 ? "; redirects are not followed, so give the final URL" : "";
    const message = `${origin} answered with status ${status}${hint}`;
    if (status === GONE) throw new PermanentError(message, { result });
    throw new HandlerError(message, { result, backoff: retryAfterMs(answer.response.headers["retry-after"]) });
  };
}

function headersFor(endpoint: Endpoint, fire: Fire, body: string): Record<string, string> {
  const key = fire.idempotencyKey;
  const headers: Record<string, string> = { "user-agent": "tocsin", "idempotency-key": key };
  if (body !== "") {
    headers["content-type"] = "application/json";
    headers["content-length"] = String(Buffer.byteLength(body));
  }
  if (fire.traceparent) headers.traceparent = fire.traceparent;
  for (const [name, value] of Object.entries(factsOf(fire))) {
    headers[`tocsin-fire-${name.replaceAll("_", "-")}`] = value.replace(UNFIT_FOR_HEADER, encodeURIComponent);
  }
  if (endpoint.signingKeys.length > 0) {
    const timestamp = String(Math.floor(Date.now() / 1000));
    const sign = (secret: Buffer): string =>
      `v1,${createHmac("sha256", secret).update(`${key}.${timestamp}.${body}`).digest("base64")}`;
    headers["webhook-id"] = key;
    headers["webhook-timestamp"] = timestamp;
    headers["webhook-signature"] = endpoint.signingKeys.map(sign).join(" ");
  }
  return Object.assign(headers, endpoint.headers);
}

/** Rejects only if no status came: a call that the server has accepted must not be made again over its body. */
function exchange(
  { send, request: target, origin, secrets }: Endpoint,
  headers: Record<string, string>,
  body: string,
  watchForStop: (stop: (why: string) => void) => () => void,
): Promise<{ response: IncomingMessage; bodyStart: Buffer }> {
  // A secret that lies across the cut is read whole, so that it is recognised.
  const wantedBytes = KEPT_BODY_BYTES + Math.max(0, ...secrets.map((secret) => secret.length));
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let readBytes = 0;
    let response: IncomingMessage | undefined;
    let bodyTimer: NodeJS.Timeout | undefined;
    let settled = false;
    const request = send({ ...target, headers });
    const cancelStop = watchForStop(settle);

    function settle(why = "the connection closed"): void {
      if (settled) return;
      settled = true;
      cancelStop();
      clearTimeout(bodyTimer);
      if (!response?.complete) request.destroy();
      if (response) resolve({ response, bodyStart: Buffer.concat(chunks, Math.min(readBytes, wantedBytes)) });
      else reject(new Error(`no answer from ${origin}: ${why}`));
    }

    request.on("response", (incoming) => {
      response = incoming;
      bodyTimer = setTimeout(settle, BODY_WAIT_MS);
      incoming.on("data", (chunk: Buffer) => {
        chunks.push(chunk);
        readBytes += chunk.length;
        if (readBytes >= wantedBytes) settle();
      });
      incoming.on("close", () => settle());
    });
    // A name with several addresses fails with a code and no message.
    request.on("error", (error: NodeJS.ErrnoException) => settle(error.message || error.code));
    request.on("close", () => response || settle());
    request.end(body);
  });
}

/** Error pages often repeat the request, so its secrets are masked. */
function excerptOf(bodyStart: Buffer, secrets: readonly Buffer[]): string {
  const masked = Buffer.from(bodyStart);
  for (const secret of secrets) {
    for (let at = bodyStart.indexOf(secret); at >= 0; at = bodyStart.indexOf(secret, at + 1)) {
      masked.fill("*", at, at + secret.length);
    }
  }
  return masked.toString("utf8", 0, KEPT_BODY_BYTES);
}

/** The header holds seconds or a date. */
function retryAfterMs(header: string | undefined): number | undefined {
  if (header === undefined) return undefined;
  const waitMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return waitMs > 0 ? Math.min(waitMs, MAX_RETRY_AFTER_MS) : undefined;
}
