import { Code, ConnectError } from "@connectrpc/connect";

/** Passes a subscription's troubles to `onError`, or else warns of each kind once until the next connection. */
export class Reporter {
  readonly #warned = new Set<Code>();
  readonly #onError: ((error: ConnectError) => void) | undefined;

  constructor(onError: ((error: ConnectError) => void) | undefined) {
    this.#onError = onError;
  }

  report(reason: unknown): void {
    const error = ConnectError.from(reason);
    try {
      if (this.#onError) this.#onError(error);
      else this.#warn(error);
    } catch (thrown) {
      this.#warn(ConnectError.from(thrown));
    }
  }

  resultNotKept(fireId: string, reason: unknown): void {
    const message = `fire ${fireId} is acknowledged, but its result is not kept: ${ConnectError.from(reason).rawMessage}`;
    this.report(new ConnectError(message, Code.DataLoss));
  }

  connected(): void {
    this.#warned.clear();
  }

  #warn({ code, rawMessage }: ConnectError): void {
    if (this.#warned.has(code)) return;
    this.#warned.add(code);
    process.emitWarning(rawMessage, "TocsinWarning");
  }
}
