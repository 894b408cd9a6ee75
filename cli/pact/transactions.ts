import { toJson } from "@bufbuild/protobuf";
import type { Command } from "commander";
import { quote } from "../../core/errors.js";
import type { PactResult, PactTransactionResult } from "../../core/pact/result.js";
import { type Fire, FireSchema, FireState } from "../../gen/tocsin/v1/fire_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { CommandFailure, ExitCode } from "../failure.js";
import { stateOf } from "../fire-text.js";
import { examples } from "../flags.js";
import { print, printTable, remark } from "../terminal.js";
import { journalFlag } from "./journal-flag.js";

const IDEMPOTENCY_KEY = /^[0-9a-f]{32}$/i;

interface JournalOptions extends ConnectionOptions {
  journal: string;
}

export function addStatusCommand(parent: Command): void {
  clientCommand(parent, "status")
    .summary("show what the journal knows of a fire's transactions")
    .description("Show what the journal knows of a fire's transactions. It needs no key, and calls no node.")
    .argument("<fire>", "a fire's id; or its idempotency key, which needs no sidecar and outlasts the fire")
    .addOption(journalFlag("the executor's journal").makeOptionMandatory())
    .addHelpText("after", examples("tocsin pact status FIRE_ID --journal /var/lib/tocsin-journal"))
    .action(status);
}

export function addReorderCommand(parent: Command): void {
  clientCommand(parent, "reorder")
    .summary("order a new transaction after a known failure")
    .description("Order a new transaction for a fire whose last one is known to have failed, and recover the fire.")
    .argument("<fire>", 'a fire from "tocsin fires --state failed"')
    .addOption(journalFlag("the executor's journal").makeOptionMandatory())
    .addHelpText("after", examples("tocsin pact reorder FIRE_ID --journal /var/lib/tocsin-journal"))
    .action(reorder);
}

async function status(name: string, options: JournalOptions): Promise<void> {
  const { lookUpTransactions } = await import("../../targets/pact/index.js");
  const idempotencyKey = IDEMPOTENCY_KEY.test(name) ? name.toLowerCase() : (await fireOf(name, options)).idempotencyKey;
  const result = await lookUpTransactions(options.journal, idempotencyKey);
  if (!result) {
    const meaning = "if it has always been the executor's, nothing was signed for that fire";
    throw new CommandFailure(ExitCode.failure, `this journal has no transaction for ${idempotencyKey}; ${meaning}`);
  }
  if (options.json) print(JSON.stringify({ idempotencyKey, ...result }));
  else printResult(idempotencyKey, result);
}

async function reorder(fireId: string, options: JournalOptions): Promise<void> {
  const { orderTransaction } = await import("../../targets/pact/index.js");
  const found = await fireOf(fireId, options);
  const isUnderWay = found.state === FireState.WAITING || found.state === FireState.DELIVERED;
  if (!isUnderWay && found.state !== FireState.FAILED) {
    throw new CommandFailure(
      ExitCode.failure,
      `fire ${fireId} is ${stateOf(found)}; only a failed one can be reordered`,
    );
  }
  let fire: Fire | undefined = found;
  if (!isUnderWay) {
    // The order comes first. If this stops between the two, the fire is still failed, and a repeat finds the order.
    await orderTransaction(options.journal, found.idempotencyKey);
    const request = { fireId, expectedAttempt: found.attempt };
    ({ fire } = await withClient(options, (client, call) => client.fires.recoverFire(request, call)));
  }
  if (options.json) {
    print(
      JSON.stringify({ ordered: !isUnderWay, fire: fire && toJson(FireSchema, fire, { alwaysEmitImplicit: true }) }),
    );
  } else if (isUnderWay) {
    print(`Fire ${fireId} is already under way, so nothing was ordered.`);
  } else {
    print(`Ordered a new transaction for fire ${fireId}.`);
    remark(`Follow it with "tocsin fires ${fireId}".`);
  }
}

async function fireOf(fireId: string, options: ConnectionOptions): Promise<Fire> {
  const { Code, ConnectError } = await import("@connectrpc/connect");
  const { fire } = await withClient(options, (client, call) =>
    client.fires.getFire({ fireId }, call).catch((error: unknown) => {
      if (ConnectError.from(error).code !== Code.NotFound) throw error;
      const remedy = `"tocsin pact status" also takes its idempotency key, which the executor's log has`;
      throw new CommandFailure(ExitCode.failure, `the sidecar has no fire ${quote(fireId)}; ${remedy}`);
    }),
  );
  return fire as Fire;
}

function printResult(idempotencyKey: string, { status, mode, transactions }: PactResult): void {
  const head = [
    ["idempotency key", idempotencyKey],
    ["outcome", status],
    ["mode", mode],
  ];
  printTable([...head, ...transactions.flatMap((transaction, index) => [[], ...rowsOf(transaction, index)])]);
}

function rowsOf(transaction: PactTransactionResult, index: number): string[][] {
  const { status, step, requestKey, network, chain, gas, gasLimit, fee, block, reason } = transaction;
  const json = (value: unknown) => (value === undefined ? undefined : JSON.stringify(value));
  const rows = {
    [`transaction ${index + 1}`]: status,
    step,
    "request key": requestKey,
    network: `${network}, chain ${chain}`,
    gas,
    "gas limit": gasLimit,
    fee,
    block: block && [block.height, block.hash, block.time].join(" "),
    returned: json(transaction.data),
    events: json(transaction.events),
    continuation: json(transaction.continuation),
    reason,
  };
  return Object.entries(rows).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
}
