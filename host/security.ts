import { invalid, quote } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { Tokens } from "../server/rpc/auth/tokens.js";
import { formatListenAddress, isLoopback, type ListenAddress } from "../server/rpc/listener/address.js";
import type { Security } from "../server/rpc/listener/index.js";
import { TlsTerminator } from "../server/rpc/listener/tls.js";
import { type SecurityOptions, TOKEN_FILE_VARIABLE } from "./inputs.js";
import type { OwnToken } from "./own-token.js";

/** No file is followed, since the token is this process's for as long as it runs. */
class FixedTokens extends Tokens {
  override follow(): void {}
}

/** Whether the operator has said who may call. If not, a sidecar with targets makes a token of its own. */
export function isAccessDecided({ tokenFile, tlsClientCa, allowUnauthenticated }: SecurityOptions): boolean {
  return tokenFile !== undefined || tlsClientCa !== undefined || allowUnauthenticated === true;
}

/** Reads the files that the options name, and refuses a server that would be open by accident. It binds nothing. */
export function loadSecurity(
  options: SecurityOptions,
  address: ListenAddress,
  logger: Logger,
  ownToken?: OwnToken,
): Security {
  const tokens =
    loadTokens(options) ?? (ownToken && new FixedTokens({ field: "the sidecar's own token", path: ownToken.path }));
  const tls = loadTls(options);
  if (tls && address.kind === "unix") {
    throw invalid("--tls-cert: clients speak no TLS over a unix socket; listen on HOST:PORT, or leave TLS out");
  }
  const isExposed = !isLoopback(address);
  const listen = formatListenAddress(address);
  if (isExposed && !tokens && !tls?.isMutual) {
    if (!options.allowUnauthenticated) {
      const remedy = `add --token-file (${TOKEN_FILE_VARIABLE}) or --tls-client-ca, or else --allow-unauthenticated`;
      throw invalid(`--listen: ${quote(listen)} is not loopback, so other machines could call it; ${remedy}`);
    }
    logger.warn({ listen }, "anyone who can reach this address may do everything");
  }
  if (isExposed && tokens && !tls) logger.warn({ listen }, "tokens cross the network unencrypted; add --tls-cert");
  if (ownToken && (process.env.TOCSIN_TOKEN_FILE || process.env.TOCSIN_TOKEN)) {
    logger.warn(
      {},
      `TOCSIN_TOKEN_FILE and TOCSIN_TOKEN are for clients, and are not accepted; set ${TOKEN_FILE_VARIABLE}`,
    );
  }
  if (!tokens && (process.env.TOCSIN_TOKEN_FILE || process.env.TOCSIN_TOKEN)) {
    logger.warn(
      {},
      `no token is required: TOCSIN_TOKEN_FILE and TOCSIN_TOKEN are for clients; set ${TOKEN_FILE_VARIABLE}`,
    );
  }
  return { tokens, tls };
}

function loadTokens({ tokenFile, readTokenFile, publicConsole }: SecurityOptions): Tokens | undefined {
  if (tokenFile === undefined) {
    if (publicConsole) {
      throw invalid(
        `--public-console: without tokens everyone may do everything; add --token-file (${TOKEN_FILE_VARIABLE})`,
      );
    }
    if (readTokenFile === undefined) return undefined;
    throw invalid(`--read-token-file: nobody could write or subscribe; add --token-file (${TOKEN_FILE_VARIABLE})`);
  }
  const read = readTokenFile === undefined ? undefined : { field: "--read-token-file", path: readTokenFile };
  const tokens = new Tokens({ field: "--token-file", path: tokenFile }, read, { admitsPublic: publicConsole });
  if (tokens.hasWriter) return tokens;
  throw invalid("--token-file: all its tokens are in --read-token-file too, so none could write; use different ones");
}

function loadTls({ tlsCert, tlsKey, tlsClientCa }: SecurityOptions): TlsTerminator | undefined {
  if (tlsCert === undefined && tlsKey === undefined && tlsClientCa === undefined) return undefined;
  if (tlsCert === undefined || tlsKey === undefined) {
    throw invalid(
      `${tlsCert === undefined ? "--tls-cert" : "--tls-key"}: is missing; TLS needs --tls-cert and --tls-key`,
    );
  }
  return new TlsTerminator({
    cert: { field: "--tls-cert", path: tlsCert },
    key: { field: "--tls-key", path: tlsKey },
    clientCa: tlsClientCa === undefined ? undefined : { field: "--tls-client-ca", path: tlsClientCa },
  });
}
