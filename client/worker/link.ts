import type { CallOptions } from "@connectrpc/connect";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import type { Ack, Repeats, SubscribeRequest } from "../../gen/tocsin/v1/fire_service_pb.js";
import type { Timing } from "../transport/timing.js";

// What a worker needs from its surroundings. A client supplies these over the network, and an embedded scheduler
// straight from its engine.

/** The way to the server. */
export interface Link {
  /** The calls of FireService that a worker makes. A request that must not be repeated fails with `InvalidArgument`, and a stream also with `FailedPrecondition`. */
  fires: {
    subscribe(request: SubscribeRequest, options: CallOptions): AsyncIterable<FiresMessage>;
    ack(request: { acks: Ack[] }, options: CallOptions): Promise<unknown>;
    extend(request: { fires: Delivery[] }, options: CallOptions): Promise<{ lostFireIds: string[] }>;
    drain(request: { subscriptionId: string }, options: CallOptions): Promise<{ fires: Delivery[] }>;
  };
  /** Closes a connection that has gone silent, so that the next call opens another. */
  drop(reason: string): void;
  timing: Timing;
}

/** A message of the Subscribe stream. */
export interface FiresMessage {
  fires: Fire[];
  repeats?: Repeats[];
}

/** One attempt at one fire. */
export interface Delivery {
  fireId: string;
  attempt: number;
}

/** Hears of a worker's troubles. It must not throw. */
export interface Reporter {
  /** A call failed. */
  report(error: unknown): void;
  /** The fire is acknowledged without the result that its handler gave. */
  resultNotKept(fire: Fire, reason: unknown): void;
  /** A stream is live, so any outage is over. */
  connected?(): void;
}
