import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import type { FireContext } from "./handler.js";
import { type Outcome, SUCCESS } from "./outcome.js";

/** The context of one run. Its controller is made only if needed, since it costs more than all the rest of a run. */
export class RunContext implements FireContext {
  #controller: AbortController | undefined;
  aborted = false;

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  abort(reason: Error): void {
    this.aborted = true;
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }
}

/** A fire, from its arrival until the server has recorded its ack. */
export interface HeldFire {
  /** Its latest delivery. */
  fire: Fire;
  stage: "queued" | "running" | "acking" | "dropped";
  context: RunContext | undefined;
  outcome: Outcome;
  /** It was delivered again, too late for the run or ack under way to answer for that delivery. */
  redelivered: boolean;
}

export function hold(fire: Fire): HeldFire {
  return { fire, stage: "queued", context: undefined, outcome: SUCCESS, redelivered: false };
}
