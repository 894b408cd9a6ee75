import type { Command } from "commander";
import type { ClientOptions, TocsinClient } from "../client/index.js";
import { isBusy } from "../client/transport/busy.js";
import { DEFAULT_ADDRESS } from "../core/address.js";
import { invalid, quote } from "../core/errors.js";
import { formatDuration } from "../core/schedule/duration.js";
import { findOwnToken } from "../host/own-token.js";
import { CommandFailure, ExitCode } from "./failure.js";
import { duration, type FlagParser, flag, jsonFlag } from "./flags.js";

const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_TIMEOUT_MS = 86_400_000;
const NOBODY_LISTENS = /\b(?:connect|getaddrinfo) E[A-Z]/;
const FLAGS_BY_OPTION: Readonly<Record<string, string>> = {
  tlsCaFile: "--tls-ca",
  tlsClientCertFile: "--tls-client-cert",
  tlsClientKeyFile: "--tls-client-key",
};

export interface ConnectionOptions {
  address: string;
  timeout: number;
  json?: boolean;
  tokenFile?: string;
  tlsCa?: string;
  tlsClientCert?: string;
  tlsClientKey?: string;
}

/** The call options of every unary RPC. */
export interface Call {
  timeoutMs: number;
}

export const timeout: FlagParser<number> = (text, field) => {
  const ms = duration(text, field, undefined);
  if (ms > 0 && ms <= MAX_TIMEOUT_MS) return ms;
  throw invalid(`${field}: ${quote(text)} is out of range; use 1ms to ${formatDuration(MAX_TIMEOUT_MS)}`);
};

/** Starts a subcommand that talks to a server, with the flags that all of those share. */
export function clientCommand(parent: Command, name: string): Command {
  const shared = [
    flag("--address <address>", "the server: HOST:PORT, https://HOST:PORT or unix:PATH").default(
      DEFAULT_ADDRESS,
      DEFAULT_ADDRESS,
    ),
    flag("--timeout <duration>", "how long to wait for an answer", timeout).default(
      DEFAULT_TIMEOUT_MS,
      formatDuration(DEFAULT_TIMEOUT_MS),
    ),
    flag("--token-file <file>", "send the first token in this file; or set TOCSIN_TOKEN"),
    flag("--tls-ca <file>", "use TLS, and trust these PEM authorities"),
    flag("--tls-client-cert <file>", "a PEM certificate chain, for mutual TLS"),
    flag("--tls-client-key <file>", "its PEM private key"),
    jsonFlag(),
  ];
  const command = parent.command(name);
  for (const option of shared) command.addOption(option.helpGroup("Common options:"));
  return command;
}

export function clientOptionsOf(options: ConnectionOptions): ClientOptions & { address: string } {
  return {
    address: options.address,
    tokenFile: options.tokenFile,
    tlsCaFile: options.tlsCa,
    tlsClientCertFile: options.tlsClientCert,
    tlsClientKeyFile: options.tlsClientKey,
  };
}

/** Runs `work` with a client, closes that, and gives a failed RPC its exit code. */
export async function withClient<T>(
  options: ConnectionOptions,
  work: (client: TocsinClient, call: Call) => Promise<T>,
): Promise<T> {
  const { createClient } = await import("../client/index.js");
  let client: TocsinClient | undefined;
  try {
    const hasToken = options.tokenFile !== undefined || process.env.TOCSIN_TOKEN;
    client = createClient({ ...clientOptionsOf(options), ...(hasToken ? {} : findOwnToken(options.address)) });
    return await work(client, { timeoutMs: options.timeout });
  } catch (error) {
    throw await explained(error, options);
  } finally {
    await client?.close();
  }
}

export async function explained(error: unknown, options: ConnectionOptions): Promise<unknown> {
  const { Code, ConnectError } = await import("@connectrpc/connect");
  if (!(error instanceof ConnectError)) return error;
  const failure = (exitCode: number, message: string) => new CommandFailure(exitCode, message, { cause: error });
  if (error.code === Code.DeadlineExceeded) {
    const waited = formatDuration(options.timeout);
    return failure(ExitCode.noServer, `no answer from ${options.address} in ${waited}; check it, or raise --timeout`);
  }
  // An error that a server sent has no cause; one from the socket has.
  if (error.code === Code.Unavailable && error.cause !== undefined) {
    const reason = ConnectError.from(error.cause).rawMessage;
    const remedy = NOBODY_LISTENS.test(reason)
      ? 'start one with "tocsin serve", or set --address'
      : "check --address (https:// for TLS), --tls-ca and, for mutual TLS, --tls-client-cert";
    const doubt = NOBODY_LISTENS.test(reason) ? "" : ", though the request may have reached it";
    return failure(ExitCode.noServer, `no server answers at ${options.address} (${reason})${doubt}; ${remedy}`);
  }
  if (error.code === Code.Unimplemented) {
    const remedy = "check that it is a Tocsin server, and no older than this command";
    return failure(ExitCode.failure, `${options.address} does not know this call (${error.rawMessage}); ${remedy}`);
  }
  if (error.code === Code.Unauthenticated) {
    return failure(ExitCode.failure, `${error.rawMessage}; this command takes it from --token-file or TOCSIN_TOKEN`);
  }
  const isBadInput = error.code === Code.InvalidArgument || (error.code === Code.ResourceExhausted && !isBusy(error));
  const message = error.rawMessage.replace(/\btls\w+File\b/g, (option) => FLAGS_BY_OPTION[option] ?? option);
  return failure(isBadInput ? ExitCode.badInput : ExitCode.failure, message);
}
