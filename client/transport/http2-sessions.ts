import type { ClientHttp2Stream, SecureClientSessionOptions } from "node:http2";
import { connect } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import { Http2SessionManager } from "@connectrpc/connect-node";
import type { Address } from "./address.js";
import { PING_INTERVAL_MS, PING_TIMEOUT_MS, WINDOW_BYTES } from "./connection.js";

const ignore = (): void => {};

/**
 * connect-node's session manager, with guards against three hazards of Node's HTTP/2.
 *
 * A failed session emits "error" only once its socket has closed. connect-node stops listening to a session as soon
 * as it aborts or replaces it, which may be before that, and an "error" that nobody hears ends the process.
 *
 * When the peer refuses or resets a stream, Node runs the promises that wait on it from inside nghttp2's callback,
 * while nghttp2 still holds that stream. Resetting another stream there makes Node flush the session. If the refused
 * request was not completely sent, Node 20 then produces empty DATA frames for it for ever, in native code. A server
 * that stops just as a call sets out is enough. The flush can also free the stream that is being read, which corrupts
 * the heap. So streams are reset only in a turn of the event loop of their own.
 *
 * A stream can close with no answer, no error and no reset code: when the peer resets it with NO_ERROR, or dies after
 * its GOAWAY. connect-node would wait for the answer until the call's deadline, so such a stream is given an error.
 */
export class Http2Sessions extends Http2SessionManager {
  /** Read by connect-node each time that it connects. */
  readonly #options: SecureClientSessionOptions & { signal?: AbortSignal };
  #connecting: AbortController | undefined;
  #dropping: Promise<void> | undefined;

  constructor({ baseUrl, socketPath: path, secureContext }: Address) {
    const options: SecureClientSessionOptions & { signal?: AbortSignal } = {
      settings: { initialWindowSize: WINDOW_BYTES },
      // In MB, unsent requests included. Past it Node fails every answer, and its default is less than one large Arm.
      maxSessionMemory: 4096,
    };
    if (path !== undefined) options.createConnection = () => connect({ path, signal: options.signal });
    // A getter, so that each new connection has the renewed certificates.
    if (secureContext) Object.defineProperty(options, "secureContext", { enumerable: true, get: secureContext });
    super(baseUrl, { pingIntervalMs: PING_INTERVAL_MS, pingTimeoutMs: PING_TIMEOUT_MS }, options);
    this.#options = options;
  }

  override async request(...call: Parameters<Http2SessionManager["request"]>): Promise<ClientHttp2Stream> {
    if (this.#dropping) await this.#dropping;
    if (this.state() !== "connecting") {
      // Any call may open a socket, and sockets that shared a signal would pile their listeners on it.
      this.#connecting = new AbortController();
      this.#options.signal = this.#connecting.signal;
    }
    const stream = await super.request(...call);
    const { session, close } = stream;
    stream.close = (...how) => {
      // Node itself calls this when the socket has closed, and the call would never fail if that were put off.
      if (!session || session.destroyed || session.socket.destroyed) close.apply(stream, how);
      else setImmediate(() => close.apply(stream, how));
    };
    failUnlessAnswered(stream);
    if (session?.listenerCount("error", ignore) === 0) {
      // The session's streams fail with the same error, so nothing is lost.
      session.on("error", ignore);
      if (!session.destroyed) session.setLocalWindowSize(WINDOW_BYTES);
    }
    return stream;
  }

  /** Ending a session resets its streams, so this too waits for a turn. Calls made meanwhile get the next session. */
  drop(why: string): void {
    if (this.state() === "connecting") this.#end(why);
    else {
      this.#dropping ??= nextTurn().then(() => {
        this.#dropping = undefined;
        this.#end(why);
      });
    }
  }

  #end(why: string): void {
    // A session that is still connecting is out of our reach, so its socket is failed while connect-node listens.
    if (this.state() === "connecting") this.#connecting?.abort();
    else this.abort(new ConnectError(why, Code.Unavailable));
  }
}

function failUnlessAnswered(stream: ClientHttp2Stream): void {
  const fail = (): void => {
    if (!stream.rstCode) stream.emit("error", new ConnectError("the call ended before its answer", Code.Unavailable));
  };
  stream.on("error", ignore).once("close", fail);
  stream.once("response", () => stream.off("close", fail));
}
