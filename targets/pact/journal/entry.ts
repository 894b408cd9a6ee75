// What the journal knows of one occurrence: a list of events, and the state that they add up to.
//
// An event is written under the next number, and only one writer can have that. So each decision, such as to store a
// command or to refuse, holds only if nothing has happened since the entry was read. Whoever loses reads it again.

import type { JsonValue } from "@bufbuild/protobuf";
import type { PactResult, PactTransactionResult } from "../../../core/pact/result.js";
import type { SignedCommand } from "../command.js";
import type { PlannedStep } from "../options.js";

export type Mode = PactResult["mode"];

/** Whose work it is, and where it goes. */
export interface Origin {
  readonly target: string;
  readonly mode: Mode;
  readonly network: string;
  readonly chain: string;
}

export interface Plan extends Origin {
  readonly type: "plan";
  readonly resolver: string;
  readonly payload: JsonValue;
  readonly steps: readonly PlannedStep[];
}

/** It has all that is needed to follow the command when its target is gone. */
export interface Command extends Origin {
  readonly type: "command";
  readonly cmd: string;
  readonly hash: string;
  /** Absent if the URL may hold a secret. */
  readonly node: string | undefined;
  readonly confirmations: number;
  readonly step: string | undefined;
  /** Of its pre-flight. */
  readonly gas: number;
  readonly gasLimit: number;
  readonly gasPrice: string;
}

/** The next command was not made. That is not final: a recovered fire tries again. */
export interface Refusal {
  readonly type: "refusal";
  readonly target: string;
  readonly mode: Mode;
  readonly result: PactTransactionResult;
  /** Only a person's order can lift it. */
  readonly needsOrder?: boolean | undefined;
  /** The delivery that it answered, if any. */
  readonly delivery?: { readonly fireId: string; readonly attempt: number } | undefined;
}

export type Event =
  /** A fire was delivered with this key. It opens the entry. */
  | { readonly type: "fire"; readonly fireId: string }
  | Plan
  | Command
  /** The last command may be sent, and until this event it has not been. */
  | { readonly type: "signed"; readonly sigs: SignedCommand["sigs"] }
  /** A node has turned the last command down, which does not show that none will mine it. */
  | { readonly type: "declined"; readonly reason: string }
  | { readonly type: "outcome"; readonly result: PactTransactionResult; readonly atMs: number }
  | Refusal
  /** A person allows one more command. */
  | { readonly type: "order"; readonly atMs: number }
  /** The audit hook has heard of every outcome and refusal so far. */
  | { readonly type: "audited" }
  /** The sidecar has the result on every fire. */
  | { readonly type: "closed" };

/** A stored command, and what has become of it. */
export interface Submission {
  readonly command: Command;
  sigs?: SignedCommand["sigs"];
  declined?: string;
  outcome?: PactTransactionResult;
}

export interface Ending {
  readonly target: string;
  readonly mode: Mode;
  readonly transaction: PactTransactionResult;
}

export class Entry {
  readonly key: string;
  /** The number of events, which is also that of the next. */
  length = 0;
  isOpen = false;
  readonly fireIds = new Set<string>();
  plan: Plan | undefined;
  readonly submissions: Submission[] = [];
  /** The last one, unless a command or a plan has come since. */
  refusal: (Refusal & { readonly index: number }) | undefined;
  /** When the order was given that no command has used yet. */
  orderedAtMs: number | undefined;
  /** An order has come since the last refusal. */
  isRefusalLifted = false;
  lastOutcomeAtMs = 0;
  unaudited: Ending[] = [];

  constructor(key: string) {
    this.key = key;
  }

  /** The command that has no outcome yet. */
  get pending(): Submission | undefined {
    const last = this.submissions.at(-1);
    return last?.outcome ? undefined : last;
  }

  /** Also the index of the plan's next step. */
  get successes(): number {
    return this.submissions.filter(({ outcome }) => outcome?.status === "succeeded").length;
  }

  get hasSucceeded(): boolean {
    return this.successes >= (this.plan?.steps.length ?? 1);
  }

  /** The last command is certain not to have had its effect. */
  get hasFailed(): boolean {
    const outcome = this.submissions.at(-1)?.outcome;
    return outcome !== undefined && outcome.status !== "succeeded";
  }

  /** The rule that keeps an occurrence from paying twice. */
  get allowsCommand(): boolean {
    return !this.pending && !this.hasSucceeded && (!this.hasFailed || this.orderedAtMs !== undefined);
  }

  /** False for an event that cannot follow those before it. */
  accepts({ type }: Event): boolean {
    if (type === "command" || type === "refusal") return this.allowsCommand;
    if (type === "plan") return this.allowsCommand && !this.plan;
    if (type === "signed" || type === "declined" || type === "outcome") return this.pending !== undefined;
    if (type === "order") return !this.pending && !this.hasSucceeded;
    return type === "fire" || type === "audited" || type === "closed";
  }

  apply(event: Event): void {
    const pending = this.pending as Submission;
    switch (event.type) {
      case "fire":
        this.fireIds.add(event.fireId);
        this.isOpen = true;
        break;
      case "plan":
        this.plan = event;
        this.refusal = undefined;
        break;
      case "command":
        this.submissions.push({ command: event });
        this.refusal = undefined;
        this.orderedAtMs = undefined;
        break;
      case "signed":
        pending.sigs = event.sigs;
        break;
      case "declined":
        pending.declined = event.reason;
        break;
      case "outcome":
        pending.outcome = event.result;
        this.lastOutcomeAtMs = event.atMs;
        this.unaudited.push({ target: pending.command.target, mode: pending.command.mode, transaction: event.result });
        break;
      case "refusal":
        this.refusal = { ...event, index: this.length };
        this.isRefusalLifted = false;
        this.unaudited.push({ target: event.target, mode: event.mode, transaction: event.result });
        break;
      case "order":
        this.orderedAtMs = event.atMs;
        this.isRefusalLifted = true;
        break;
      case "audited":
        this.unaudited = [];
        break;
      case "closed":
        this.isOpen = false;
        this.unaudited = [];
    }
    this.length++;
  }
}
