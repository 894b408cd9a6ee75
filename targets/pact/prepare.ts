// All that comes before a command is stored: the payload's check, a resolver's plan, the pre-flight and the gas. Nothing
// here signs or stores, so a dry run does the same.

import type { JsonValue } from "@bufbuild/protobuf";
import { HandlerError, PermanentError, RetryLater } from "../../client/worker/handler.js";
import { compareDecimals, multiplyDecimal, wholeQuotient } from "../../core/pact/decimal.js";
import { type CheckedPayload, checkPayload, problemsText } from "../../core/pact/params.js";
import { badOption } from "../target.js";
import { buildCommand, type Transaction, transactionOfStep, type UnsignedCommand } from "./command.js";
import type { Destination } from "./loaded-target.js";
import type { Execution } from "./node.js";
import { entriesOf, listOf, textOf } from "./option-values.js";
import type { PlannedStep, Resolver, ResolverContext } from "./options.js";
import { gasPriceAt } from "./settings.js";
import { bounded, messageOf, Refuse, Wait } from "./stops.js";

/** A node refuses a command from the future, so this allows for our clock to lead its own, or its last block. */
const BACKDATE_SECONDS = 60;
const MAX_TTL_SECONDS = 172_800;
const MAX_STEPS = 50;
const STEP_NAME = /^[^\p{Cc}]{1,100}$/u;
const RESOLVER_TIMEOUT_MS = 5 * 60_000;
const OUT_OF_GAS = /gas ?(limit|exceeded)|out of gas/i;

export type Params = Extract<CheckedPayload, { ok: true }>;

export interface Prepared extends UnsignedCommand {
  readonly gasLimit: number;
  readonly gasPrice: string;
  /** Of the pre-flight of exactly this command. */
  readonly execution: Execution;
}

export function paramsOf({ settings }: Destination, payload: JsonValue): Params {
  const checked = checkPayload(settings.params, payload);
  if (!checked.ok) throw new Refuse(problemsText(checked.problems));
  return checked;
}

/** Runs the resolver and checks its plan. A `HandlerError` means that a further attempt may do better. */
export async function planSteps(to: Destination, context: Omit<ResolverContext, "read">): Promise<PlannedStep[]> {
  const { signal } = context;
  const name = `the resolver ${to.settings.resolver}`;
  let outage: Wait | undefined;
  const read: ResolverContext["read"] = async (code, data) => {
    const outcome = await to.node.read(code, data, signal);
    if (outcome.kind === "unknown") {
      outage = new Wait(outcome.reason);
      throw outage;
    }
    if (outcome.kind === "refused" || !outcome.succeeded) throw new Error(outcome.reason);
    return outcome.data ?? null;
  };
  let planned: unknown;
  try {
    const params = structuredClone(context.params);
    planned = await bounded(name, RESOLVER_TIMEOUT_MS, signal, () =>
      (to.resolver as Resolver)({ ...context, params, read }),
    );
  } catch (error) {
    if (outage || signal.aborted || error instanceof RetryLater) throw outage ?? error;
    const reason = `${name} failed: ${messageOf(error)}`;
    throw error instanceof PermanentError ? new Refuse(reason) : new HandlerError(reason);
  }
  // A resolver that catches a failed read may take it for "no such account", and plan from that.
  if (outage) throw outage;
  return refusing(`${name} made a bad plan`, () => checkPlan(to, planned));
}

function checkPlan(to: Destination, planned: unknown): PlannedStep[] {
  const steps = listOf(planned, "steps") as PlannedStep[];
  if (steps.length > MAX_STEPS) throw badOption("steps", `has ${steps.length}; the limit is ${MAX_STEPS}`);
  const names = new Set<string>();
  for (const [index, step] of steps.entries()) {
    const field = `steps[${index}]`;
    entriesOf(step, field);
    const name = textOf(step.name, `${field}.name`);
    if (!STEP_NAME.test(name)) throw badOption(`${field}.name`, "is not one line of up to 100 characters");
    if (names.has(name)) throw badOption(`${field}.name`, "is that of an earlier step");
    names.add(name);
    transactionOfStep(step, field, to.settings, to.place, to.signers);
  }
  return JSON.parse(JSON.stringify(steps));
}

/** Names an occurrence's command, counting from 0. */
export function nonceOf(idempotencyKey: string, index: number): string {
  return `tocsin:${idempotencyKey}:${index}`;
}

/** That of a plan's step, or else of the target's code. */
export function transactionOf({ settings, place, signers }: Destination, step: PlannedStep | undefined): Transaction {
  return step
    ? refusing("the plan does not suit the target", () => transactionOfStep(step, "step", settings, place, signers))
    : { code: place.code as string, data: settings.data, signers };
}

/** Makes the command for a plan's step, or else for the target's code, and pre-flights it. */
export async function prepare(
  to: Destination,
  step: PlannedStep | undefined,
  params: Params,
  nonce: string,
  signal: AbortSignal,
): Promise<Prepared> {
  const { settings, place } = to;
  const { gasCeiling, maxFee, runtime } = settings;
  const transaction = transactionOf(to, step);
  const creationTime = Math.floor(Date.now() / 1000) - BACKDATE_SECONDS;
  const ttlSeconds = Math.min(settings.ttlSeconds + BACKDATE_SECONDS, MAX_TTL_SECONDS);
  const gasPrice = refusing("there is no gas price", () => gasPriceAt(settings, creationTime));

  const preflight = async (gasLimit: number): Promise<Prepared> => {
    const { network, chain, sender } = place;
    const meta = { network, chain, sender, gasLimit, gasPrice, creationTime, ttlSeconds, nonce };
    const command = buildCommand({ ...transaction, params: params.values, ...meta });
    const outcome = await to.node.preflight(command, signal);
    if (outcome.kind === "unknown") throw new Wait(outcome.reason);
    if (outcome.kind === "refused") throw new Refuse(`the node refused its pre-flight: ${outcome.reason}`);
    return { ...command, gasLimit, gasPrice, execution: outcome };
  };
  const succeeding = (prepared: Prepared): Prepared => {
    if (prepared.execution.succeeded) return prepared;
    throw new Refuse(`its pre-flight failed: ${prepared.execution.reason}`);
  };
  const checkGuard = (gas: number): void => {
    if (step && gas > settings.maxStepGas)
      throw new Refuse(`it needs ${gas} gas, and maxStepGas is ${settings.maxStepGas}`);
  };

  let { gasLimit } = settings;
  if (gasLimit === "auto") {
    // A pre-flight buys its whole limit, and most nodes take less than a block holds. So it starts with the limit
    // that the payer and the node are likeliest to allow, and goes higher only for want of gas.
    const usual = Math.min(gasCeiling, runtime.transactionGasLimit);
    const affordable = Math.max(1, Math.min(usual, Number(wholeQuotient(maxFee, gasPrice))));
    let trial = await preflight(affordable);
    for (const limit of [usual, gasCeiling]) {
      if (limit > trial.gasLimit && OUT_OF_GAS.test(trial.execution.reason ?? "")) trial = await preflight(limit);
    }
    const { gas } = succeeding(trial).execution;
    if (gas > gasCeiling) throw new Refuse(`it needs ${gas} gas, and gasCeiling is ${gasCeiling}`);
    checkGuard(gas);
    const wanted = Math.max(1, Math.ceil((gas * (100 + settings.gasMargin)) / 100));
    gasLimit = Math.min(wanted, gas <= usual ? usual : gasCeiling, step ? settings.maxStepGas : wanted);
  }
  checkGuard(gasLimit);
  const fee = multiplyDecimal(gasPrice, gasLimit);
  if (compareDecimals(fee, maxFee) > 0) throw new Refuse(`${gasLimit} gas could cost ${fee}, and maxFee is ${maxFee}`);
  return succeeding(await preflight(gasLimit));
}

function refusing<T>(what: string, check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw new Refuse(`${what}: ${messageOf(error)}`);
  }
}
