import type { Command } from "commander";
import { flag, typedFlag } from "../flags.js";

/** TOCSIN_TOKEN_FILE is the clients'. Were it read here, a reader's token in a shared environment could write. */
export const TOKEN_FILE_VARIABLE = "TOCSIN_SERVE_TOKEN_FILE";

export interface SecurityFlags {
  tokenFile?: string;
  readTokenFile?: string;
  publicConsole?: boolean;
  tlsCert?: string;
  tlsKey?: string;
  tlsClientCa?: string;
  allowUnauthenticated?: boolean;
}

export function addSecurityFlags(serve: Command): void {
  const tokenFile = typedFlag("--token-file <file>", "require one of these tokens, one on each line, for every call");
  if (process.env[TOKEN_FILE_VARIABLE]) tokenFile.env(TOKEN_FILE_VARIABLE);
  const options = [
    tokenFile,
    flag("--read-token-file <file>", "tokens that may only read"),
    flag("--public-console", "show jobs and their outcomes, without payloads, to callers with no token"),
    flag("--tls-cert <file>", "serve TLS with this PEM certificate chain"),
    flag("--tls-key <file>", "the certificate's PEM private key"),
    flag("--tls-client-ca <file>", "require a client certificate from one of these PEM authorities"),
    flag("--allow-unauthenticated", "listen beyond loopback with neither tokens nor client certificates"),
  ];
  for (const option of options) serve.addOption(option.helpGroup("Security options:"));
}
