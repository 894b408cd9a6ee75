import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError, type ConnectRouter } from "@connectrpc/connect";
import { quote } from "../../core/errors.js";
import { Health, HealthCheckResponse_ServingStatus as Status } from "../../gen/health/v1/health_pb.js";

const WATCH_POLL_MS = 250;

/**
 * Serves grpc.health.v1 for the whole server ("") and for each service that the router holds so far.
 * Once `closing` aborts, all are NOT_SERVING and watches end.
 */
export function routeHealth(router: ConnectRouter, isReady: () => boolean, closing: AbortSignal): void {
  const names = new Set(["", ...router.handlers.map((handler) => handler.service.typeName)]);

  function statusOf(name: string): Status {
    if (!names.has(name)) return Status.SERVICE_UNKNOWN;
    return !closing.aborted && isReady() ? Status.SERVING : Status.NOT_SERVING;
  }

  router.service(Health, {
    check({ service }) {
      if (names.has(service)) return { status: statusOf(service) };
      const known = [...names].map(quote).join(", ");
      throw new ConnectError(`service ${quote(service)} is unknown: use one of ${known}`, Code.NotFound);
    },
    list: () => ({ statuses: Object.fromEntries([...names].map((name) => [name, { status: statusOf(name) }])) }),
    async *watch({ service }, { signal }) {
      let sent: Status | undefined;
      while (!signal.aborted) {
        const isLast = closing.aborted;
        const status = statusOf(service);
        if (status !== sent) yield { status };
        if (isLast) return;
        sent = status;
        await sleep(WATCH_POLL_MS, undefined, { ref: false });
      }
      signal.throwIfAborted();
    },
  });
}
