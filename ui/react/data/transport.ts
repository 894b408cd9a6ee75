// Wraps the host's transport. A read gets a time limit. An action for which the server demands a confirmation is put
// to the host's dialog, and then sent once more: the same message, so with the same request id, and with the proof.
// Reads and streams repeat by themselves, so a demand on one of those is only an error.

import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { CONFIRM_METADATA, CONFIRMATION_HEADER } from "../../../core/confirmation.js";
import { declinedError } from "./errors.js";

const READ_TIMEOUT_MS = 30_000;

/** Gives the proof that the server will check, or nothing if the user declined. `method` is such as `RunJob`. */
export type Confirm = (demand: { reason: string; method: string }) => Promise<string | undefined>;

export function guardTransport(
  settings: () => { transport: Transport; confirm?: Confirm },
  demands: EventTarget,
): Transport {
  // A host has one dialog, so a demand waits for the one before it.
  let dialog: Promise<unknown> = Promise.resolve();
  return {
    stream: (...call) => settings().transport.stream(...call),
    async unary(method, signal, timeoutMs, header, input, context) {
      const { transport } = settings();
      if (/^(Get|List|Group|Explain)/.test(method.name)) {
        return limitRead(signal, (limited) => transport.unary(method, limited, timeoutMs, header, input, context));
      }
      try {
        return await transport.unary(method, signal, timeoutMs, header, input, context);
      } catch (error) {
        const reason = demandOf(error);
        const { confirm } = settings();
        if (reason === undefined || !confirm) throw error;
        const asked = dialog.then(async () => {
          demands.dispatchEvent(new Event("ask"));
          try {
            return await confirm({ reason, method: method.name });
          } finally {
            demands.dispatchEvent(new Event("answer"));
          }
        });
        dialog = asked.catch(() => {});
        const proof = await asked;
        if (typeof proof !== "string") throw declinedError();
        const confirmed = new Headers(header);
        confirmed.set(CONFIRMATION_HEADER, encodeURIComponent(proof));
        return transport.unary(method, signal, timeoutMs, confirmed, input, context);
      }
    },
  };
}

function demandOf(error: unknown): string | undefined {
  const { code, metadata } = ConnectError.from(error);
  const reason = code === Code.PermissionDenied ? metadata.get(CONFIRM_METADATA) : null;
  return reason === null ? undefined : decodeURIComponent(reason);
}

/** A read that hangs would never be made again, and would hold up every live refresh. */
async function limitRead<Answer>(
  signal: AbortSignal | undefined,
  read: (signal: AbortSignal) => Promise<Answer>,
): Promise<Answer> {
  const timeout = new AbortController();
  const giveUp = () => timeout.abort(new ConnectError("The sidecar does not answer.", Code.DeadlineExceeded));
  const timer = setTimeout(giveUp, READ_TIMEOUT_MS);
  try {
    return await read(signal ? AbortSignal.any([signal, timeout.signal]) : timeout.signal);
  } finally {
    clearTimeout(timer);
  }
}
