import { X509Certificate } from "node:crypto";
import type { Socket } from "node:net";
import { createServer, type SecureContextOptions, type Server, type TLSSocket } from "node:tls";
import { invalid } from "../../../core/errors.js";
import type { Logger } from "../../../core/logger.js";
import type { SecretFile } from "../../../core/secret-files.js";
import { reread, secretFiles } from "../auth/secrets.js";

const HANDSHAKE_LIMIT_MS = 20_000;
/** Anyone can fail a handshake, so failures must not be able to flood the log. */
const WARNING_INTERVAL_MS = 10_000;

export interface TlsFiles {
  cert: SecretFile;
  key: SecretFile;
  /** Makes TLS mutual: a client needs a certificate from one of these authorities. */
  clientCa?: SecretFile;
}

/** Ends TLS on the sockets that it is given. */
export class TlsTerminator {
  readonly isMutual: boolean;
  readonly #files: TlsFiles;
  readonly #first: SecureContextOptions;
  readonly #server: Server;

  /** Throws a `TocsinError` if a file is of no use. */
  constructor(files: TlsFiles) {
    this.isMutual = files.clientCa !== undefined;
    this.#files = files;
    this.#first = this.#read();
    try {
      this.#server = createServer({
        ...this.#first,
        ALPNProtocols: ["h2", "http/1.1"],
        requestCert: this.isMutual,
        rejectUnauthorized: true,
        handshakeTimeout: HANDSHAKE_LIMIT_MS,
      });
    } catch (error) {
      throw invalid(`${files.cert.field}: cannot be used (${(error as Error).message}); issue a new certificate`);
    }
  }

  /** Passes on each socket whose handshake succeeds, and keeps up with the files. Bad ones leave the last good in use. */
  start(onSecure: (socket: TLSSocket) => void, logger: Logger, until: AbortSignal): void {
    let warnedAtMs = Number.NEGATIVE_INFINITY;
    this.#server.on("secureConnection", onSecure);
    this.#server.on("tlsClientError", (error: NodeJS.ErrnoException, socket) => {
      socket.destroy();
      // A peer that only hangs up is a TCP probe, unless its certificate was turned down.
      const reason = String(socket.authorizationError ?? error.code);
      if (reason === "ECONNRESET" || performance.now() - warnedAtMs < WARNING_INTERVAL_MS) return;
      warnedAtMs = performance.now();
      logger.warn({ reason }, "a TLS handshake failed");
    });
    warnIfExpired(this.#first, logger);
    reread({
      read: () => this.#read(),
      current: this.#first,
      onChange: (renewed) => {
        this.#server.setSecureContext(renewed);
        logger.info({}, "certificates reloaded");
        warnIfExpired(renewed, logger);
      },
      onProblem: (problem) => logger.error({ problem }, "the last good certificates stay in use"),
      until,
    });
  }

  accept(socket: Socket): void {
    this.#server.emit("connection", socket);
  }

  #read(): SecureContextOptions {
    const { cert, key, clientCa } = this.#files;
    return { ...secretFiles.keyPair(cert, key), ca: clientCa && secretFiles.certificates(clientCa) };
  }
}

function warnIfExpired({ cert }: SecureContextOptions, logger: Logger): void {
  const expiry = new Date(new X509Certificate(String(cert)).validTo);
  if (expiry.getTime() < Date.now()) logger.warn({ expiredAt: expiry.toISOString() }, "the certificate has expired");
}
