import { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import pg from "pg";
import { passwordOf, sslModeOf, tlsOptionsOf } from "./credentials.js";
import { isSocket, type Location, showAddress } from "./location.js";
import { DatabaseFailure, Session, StandbyFailure } from "./session.js";
import type { Address } from "./url-settings.js";

// Connects as psql does. The driver makes one attempt, at one host, with or without TLS, so the choices are made
// here. Hosts are tried in turn until one is a primary, or turns the client away. At each host, `prefer` and `allow`
// try one transport, and then the other if the server refuses the first.

const HAS_NO_TLS = "The server does not support SSL connections";
const CANNOT_CONNECT_NOW = "57P03";
const IS_STANDBY = "the server is a standby, which takes no writes; name the primary in the URL";
const NOT_BOUND = "channel_binding is require, and the server did not authenticate with SCRAM over TLS";

/** How far an attempt got. */
type Stage = "connecting" | "negotiating TLS" | "logging in" | "starting" | "asking";

interface Miss {
  readonly reason: string;
  readonly next: "transport" | "host" | "nothing";
}

/** Makes connections, none of which can crash the process or outlive `close`. */
export class Connector {
  readonly #location: Location;
  readonly #patienceMs: number;
  readonly #timeoutMs: number;
  readonly #sockets = new Set<Socket>();
  /** The host that worked last comes first, so a dead one costs its timeout once, and not for each connection. */
  #addresses: readonly Address[];
  #closed = false;

  constructor(location: Location, patienceMs: number) {
    this.#location = location;
    this.#patienceMs = patienceMs;
    this.#timeoutMs = location.connectTimeoutMs ?? patienceMs;
    this.#addresses = location.addresses;
  }

  async connect(): Promise<pg.Client> {
    const { addresses } = this.#location;
    const reasons: string[] = [];
    for (const address of this.#addresses) {
      const outcome = await this.#tryHost(address);
      if (outcome instanceof pg.Client) {
        this.#addresses = [address, ...addresses.filter((other) => other !== address)];
        return outcome;
      }
      reasons.push(addresses.length > 1 ? `${showAddress(address)}: ${outcome.reason}` : outcome.reason);
      if (outcome.next !== "host") break;
    }
    const message = reasons.join("; ");
    throw message.includes(IS_STANDBY) ? new StandbyFailure(message) : new DatabaseFailure(new Error(message));
  }

  close(): void {
    this.#closed = true;
    // The goodbyes have been written by then, and a frozen server would never answer them.
    setImmediate(() => {
      for (const socket of this.#sockets) socket.destroy();
    });
  }

  async #tryHost(address: Address): Promise<pg.Client | Miss> {
    const mode = isSocket(address) ? "disable" : sslModeOf(this.#location.settings);
    const startsWithTls = mode !== "disable" && mode !== "allow";
    const first = await this.#attempt(address, startsWithTls);
    if (first instanceof pg.Client || first.next !== "transport" || (mode !== "prefer" && mode !== "allow"))
      return first;
    const second = await this.#attempt(address, !startsWithTls);
    if (second instanceof pg.Client) return second;
    // That the server has no TLS is beside the point where plain text was allowed.
    const reasons = new Set([first.reason, second.reason].filter((reason) => reason !== HAS_NO_TLS));
    return { ...second, reason: [...reasons].join("; ") };
  }

  async #attempt(address: Address, usesTls: boolean): Promise<pg.Client | Miss> {
    if (this.#closed) return { reason: "the store is closed", next: "nothing" };
    let client: pg.Client;
    try {
      client = new pg.Client(this.#configOf(address, usesTls));
    } catch (error) {
      return { reason: (error as Error).message, next: "nothing" };
    }
    // A broken connection also fails its queries.
    client.on("error", () => hangUp(client));
    let stage: Stage = "connecting";
    const reach = (reached: Stage) => () => {
      stage = reached;
    };
    client.connection
      .once("connect", reach(usesTls ? "negotiating TLS" : "logging in"))
      .once("authenticationOk", reach("starting"))
      .once("sslconnect", () => client.connection.stream.once("secureConnect", reach("logging in")));
    if (this.#location.settings.get("channel_binding") === "require") insistOnChannelBinding(client, usesTls);
    try {
      await client.connect();
      stage = "asking";
      await this.#checkWritable(client);
      return client;
    } catch (error) {
      hangUp(client);
      return { reason: new DatabaseFailure(error).message, next: nextAfter(error as Error, stage, client) };
    }
  }

  async #checkWritable(client: pg.Client): Promise<void> {
    const [[isStandby, isReadOnly] = []] = await new Session(client, this.#timeoutMs).rows<[boolean, boolean]>(
      "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean",
    );
    if (isStandby) throw new Error(IS_STANDBY);
    if (isReadOnly && this.#location.settings.get("target_session_attrs") === "read-write") {
      throw new Error("the server is read-only, and target_session_attrs is read-write");
    }
  }

  #configOf(address: Address, usesTls: boolean): pg.ClientConfig {
    const { settings, user, database, keepAliveIdleMs = this.#patienceMs } = this.#location;
    return {
      ...address,
      user,
      database,
      password: () => passwordOf(settings, address, database, user),
      ssl: usesTls && tlsOptionsOf(settings),
      enableChannelBinding: usesTls && settings.get("channel_binding") !== "disable",
      options: settings.get("options"),
      application_name: settings.get("application_name") ?? settings.get("fallback_application_name") ?? "tocsin",
      connectionTimeoutMillis: this.#timeoutMs,
      keepAlive: settings.get("keepalives") !== "0",
      keepAliveInitialDelayMillis: keepAliveIdleMs,
      pipeline: true,
      stream: () => this.#newSocket(),
    };
  }

  #newSocket(): Socket {
    const socket = new Socket();
    this.#sockets.add(socket);
    return socket.once("close", () => this.#sockets.delete(socket));
  }
}

export function hangUp(client: pg.ClientBase): void {
  (client as pg.Client).connection.stream.destroy();
}

function nextAfter(error: Error, stage: Stage, client: pg.Client): Miss["next"] {
  if (stage === "connecting" || stage === "asking" || error.message === "timeout expired") return "host";
  if (error instanceof pg.DatabaseError) {
    if (error.code === CANNOT_CONNECT_NOW) return "host";
    return stage === "logging in" ? "transport" : "nothing";
  }
  // Under `prefer`, psql goes on in plain text after a certificate has failed its check. Tocsin stops there.
  const { authorizationError } = client.connection.stream as Partial<TLSSocket>;
  return stage === "negotiating TLS" && !authorizationError ? "transport" : "nothing";
}

/** The driver binds where it can, and otherwise logs in without. These listeners run before it sends a password. */
function insistOnChannelBinding({ connection }: pg.Client, usesTls: boolean): void {
  let isBound = false;
  const refuse = () => {
    connection.emit("error", new Error(NOT_BOUND));
    connection.stream.destroy();
  };
  connection
    .on("authenticationCleartextPassword", refuse)
    .on("authenticationMD5Password", refuse)
    .on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
      if (!usesTls || !mechanisms.includes("SCRAM-SHA-256-PLUS")) refuse();
    })
    // The driver checks the server's proof in this message, and fails the attempt if it is wrong.
    .on("authenticationSASLFinal", () => {
      isBound = true;
    })
    .once("readyForQuery", () => isBound || refuse());
}
