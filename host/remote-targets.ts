import { Code, ConnectError } from "@connectrpc/connect";
import { type ClientOptions, createTimedClient, type TocsinClient } from "../client/client.js";
import { DEFAULT_TIMING } from "../client/transport/timing.js";
import { invalid } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import type { GetSessionResponse } from "../gen/tocsin/v1/console_service_pb.js";
import { findOwnToken } from "./own-token.js";
import { type Target, TargetWorkers } from "./target-workers.js";

export interface RemoteTargetsOptions {
  readonly client: ClientOptions & { readonly address: string };
  /** Run commands and use secrets even for a sidecar that anyone can call. Never for Pact. Default: false. */
  readonly allowUnauthenticated?: boolean | undefined;
  readonly logger: Logger;
}

/** The targets that one process runs for a sidecar, and whatever it holds open for them. */
export interface Workload {
  readonly targets: readonly Target[];
  /** Gives the targets as they are defined by now. If it rejects, nothing has changed. */
  reload(): Promise<readonly Target[]>;
  /** Does its own work beside the handlers, until it is closed. It rejects if the process cannot go on. */
  run?(remote: RemoteTargets): Promise<void>;
  close?(): Promise<void>;
}

/** Runs targets for a sidecar elsewhere, through any outage. */
export class RemoteTargets {
  /** Rejects if the first sidecar that answers is not guarded, or if one finds the targets invalid. */
  readonly refused: Promise<never>;
  /** Resolves when a sidecar has first taken all the targets, and so their journal. */
  readonly accepted: Promise<void>;
  readonly #options: RemoteTargetsOptions;
  readonly #client: TocsinClient;
  readonly #workers: TargetWorkers;
  #refuse: (error: unknown) => void = () => {};
  #accept: () => void = () => {};
  /** The workers that have not had a live stream yet. */
  #connecting = 0;
  #needsGuard = false;
  #signs = false;
  /** What the sidecar said of itself when a stream was last opened. */
  #session: GetSessionResponse | undefined;
  #asking: Promise<void> | undefined;
  #checkFailed = false;
  #ownToken: string | undefined;
  #lastTrouble: string | undefined;

  constructor(targets: readonly Target[], options: RemoteTargetsOptions) {
    const address = findOwnToken(options.client.address)?.address ?? options.client.address;
    this.#options = { ...options, client: { ...options.client, address } };
    this.refused = new Promise((_, reject) => {
      this.#refuse = reject;
    });
    this.refused.catch(() => {});
    this.accepted = new Promise((resolve) => {
      this.#accept = resolve;
    });
    this.#client = createTimedClient(this.#options.client, DEFAULT_TIMING, {
      authorization: () => (this.#ownToken ? `Bearer ${this.#ownToken}` : ""),
      // Whatever answers after an outage may be another sidecar, or the same one with other flags.
      beforeStream: (getSession) => {
        this.#asking ??= this.#check(getSession).finally(() => {
          this.#asking = undefined;
        });
        return this.#asking;
      },
    });
    this.#workers = new TargetWorkers((handler, plan) => {
      // It holds no fire that it cannot start, so that another worker can have it.
      const subscription = this.#client.subscribe(handler, {
        ...plan,
        maxInFlight: plan.concurrency,
        dryRuns: true,
        onError: (error) => this.#report(error),
      });
      this.#connecting++;
      subscription.ready.then(
        () => {
          options.logger.info({ address, targets: plan.targets.map(({ name }) => name) }, "subscribed");
          if (--this.#connecting === 0) this.#accept();
        },
        () => this.#connecting--,
      );
      subscription.closed.catch(this.#refuse);
      return (timeout) => subscription.close({ timeout });
    }, options.logger);
    this.update(targets);
  }

  /** If it throws, nothing has changed. */
  update(targets: readonly Target[]): void {
    this.#signs ||= targets.some(({ kind }) => kind === "pact");
    const isWaived = this.#options.allowUnauthenticated && !this.#signs;
    const needsGuard = !isWaived && targets.some((target) => target.needsGuard);
    // Streams that are open were not checked for these targets.
    if (needsGuard && !this.#needsGuard && this.#session && !isGuarded(this.#session)) throw invalid(this.#unguarded());
    this.#needsGuard = needsGuard;
    this.#workers.update(targets);
  }

  /** The workers' own client and token, for an outcome that is learnt after its fire was handed back. */
  readonly fires: Pick<TocsinClient["fires"], "ack" | "getFire"> = {
    ack: async (...call) => this.#checkedClient().fires.ack(...call),
    getFire: async (...call) => this.#checkedClient().fires.getFire(...call),
  };

  async close(): Promise<void> {
    await this.#workers.close();
    await this.#client.close();
  }

  #checkedClient(): TocsinClient {
    if (this.#checkFailed) throw new ConnectError("no guarded sidecar answers", Code.Unavailable);
    return this.#client;
  }

  async #check(getSession: () => Promise<GetSessionResponse>): Promise<void> {
    const { address } = this.#options.client;
    // A sidecar makes a new token at each start.
    const found = findOwnToken(address);
    this.#ownToken = found?.address === address ? found.token : undefined;
    const hadFailed = this.#checkFailed;
    this.#checkFailed = true;
    const session = await getSession();
    const isFirst = this.#session === undefined;
    this.#session = session;
    if (this.#needsGuard && !isGuarded(session)) {
      if (isFirst) this.#refuse(invalid(this.#unguarded()));
      throw new ConnectError(this.#unguarded(), Code.Unavailable);
    }
    this.#checkFailed = false;
    if (!hadFailed) return;
    this.#lastTrouble = undefined;
    this.#options.logger.info({ address }, "connected");
  }

  #unguarded(): string {
    const problem = `${this.#options.client.address} takes calls from anyone, who could then set off these targets`;
    const waiver = this.#signs ? "since nothing is signed for an open one" : "or add --allow-unauthenticated here";
    return `${problem}; give the sidecar --token-file or --tls-client-ca, ${waiver}`;
  }

  /** Every worker meets the same outage, again and again. */
  #report({ code, rawMessage }: ConnectError): void {
    const cause = code === Code.Unauthenticated ? `${rawMessage}; work takes it from --token-file` : rawMessage;
    const { client, logger } = this.#options;
    if (cause !== this.#lastTrouble) logger.warn({ address: client.address, cause }, "a call to the sidecar failed");
    this.#lastTrouble = cause;
  }
}

function isGuarded({ tokenRequired, clientCertificateRequired }: GetSessionResponse): boolean {
  return tokenRequired || clientCertificateRequired;
}
