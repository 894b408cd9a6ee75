import type { ReactNode } from "react";
import { pactResultOf } from "../../../core/pact/read-result.js";
import type { PactStatus, PactTransactionResult } from "../../../core/pact/result.js";
import type { Fire } from "../../../gen/tocsin/v1/fire_pb.js";
import type { PactTarget } from "../../../gen/tocsin/v1/pact_pb.js";
import { useTargets } from "../data/reads.js";
import { formatCount, plural } from "../format.js";
import { Badge, Facts, TextBlock, type Tone } from "../parts/index.js";

const STATUSES: Record<PactStatus, [label: string, tone: Tone]> = {
  succeeded: ["Succeeded", "good"],
  simulated: ["Simulated", "info"],
  pending: ["Pending", "warn"],
  failed: ["Failed on chain", "bad"],
  expired: ["Expired", "bad"],
  rejected: ["Rejected by the node", "bad"],
  refused: ["Not sent", "bad"],
};

interface Props {
  fire: Fire;
  /** For a row of a table: a few lines for each transaction, without its data. */
  compact?: boolean;
}

/** Each transaction of a Pact fire, with whatever the server told of it. Nothing for any other fire. */
export function PactTransactions({ fire, compact }: Props): ReactNode {
  const result = pactResultOf(fire);
  const isLinkable = result?.mode === "live" && !!result.requestKey;
  const target = useTargets({ enabled: isLinkable }).data?.get(fire.topic)?.pact;
  if (!result) return null;
  if (result.transactions.length === 0) return <p className="tocsin-muted">No transaction was needed.</p>;
  const Transaction = compact ? BriefTransaction : WholeTransaction;
  return (
    <ol className={compact ? "tocsin-transactions tocsin-brief" : "tocsin-transactions"} aria-label="Transactions">
      {result.transactions.map((transaction, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: not every transaction has a key, and they keep their order.
        <li key={index}>
          <Transaction transaction={transaction} href={isLinkable ? explorerHref(target, transaction) : undefined} />
        </li>
      ))}
    </ol>
  );
}

/** The target's explorer knows nothing of a transaction from before the target was moved to another chain. */
function explorerHref(target: PactTarget | undefined, transaction: PactTransactionResult): string | undefined {
  const { requestKey, network, chain } = transaction;
  if (!requestKey || target?.network !== network || target.chain !== chain) return undefined;
  const href = target.explorerUrl.replaceAll("{requestKey}", encodeURIComponent(requestKey));
  return /^https?:\/\//i.test(href) ? href : undefined;
}

interface TransactionProps {
  transaction: PactTransactionResult;
  href: string | undefined;
}

function Heading({ transaction: { status, step, requestKey }, href }: TransactionProps): ReactNode {
  const [label, tone] = STATUSES[status];
  return (
    <div className="tocsin-row">
      <Badge tone={tone}>{label}</Badge>
      {step && <strong>{step}</strong>}
      {href && (
        <a href={href} target="_blank" rel="noreferrer" aria-label={`Explorer: ${requestKey}`}>
          Explorer
        </a>
      )}
      {requestKey && <code title="Request key">{requestKey}</code>}
    </div>
  );
}

/** Until a transaction is in a block, its gas and fee are those of its pre-flight. */
function costsOf({ status, gas, gasLimit, fee }: PactTransactionResult): Record<string, string | undefined> {
  const isMined = status === "succeeded" || status === "failed";
  const isFeeOpen = status === "simulated" || status === "pending";
  return {
    [isMined ? "Gas" : "Pre-flight gas"]: gas === undefined ? undefined : formatCount(gas),
    "Gas limit": gasLimit === undefined ? undefined : formatCount(gasLimit),
    [isFeeOpen ? "Expected fee" : "Fee"]: fee,
  };
}

function BriefTransaction({ transaction, href }: TransactionProps): ReactNode {
  const { block, events, reason } = transaction;
  const facts = Object.entries({ ...costsOf(transaction), Block: block && formatCount(block.height) })
    .flatMap(([label, value]) => (value ? `${label} ${value}` : []))
    .concat(events?.length ? plural(events.length, "event") : []);
  return (
    <>
      <Heading transaction={transaction} href={href} />
      {facts.length > 0 && <div className="tocsin-muted tocsin-small">{facts.join(" · ")}</div>}
      {reason && <div className="tocsin-history-error tocsin-clamp">{reason}</div>}
    </>
  );
}

const jsonText = (value: unknown): string => JSON.stringify(value, null, 2) ?? "";

/** As Pact writes a capability, such as `(coin.TRANSFER "a" "b" 1.5)`. An event of another shape stays JSON. */
function eventText(event: unknown): string {
  const { module, name, params } = Object(event);
  const path = [module?.namespace ?? [], module?.name, name].flat();
  if (!Array.isArray(params) || path.some((part) => typeof part !== "string")) return JSON.stringify(event);
  return `(${[path.join("."), ...params.map((param) => JSON.stringify(param))].join(" ")})`;
}

function WholeTransaction({ transaction, href }: TransactionProps): ReactNode {
  const { network, chain, gasPrice, block, events, data, continuation, reason, truncated } = transaction;
  return (
    <>
      <Heading transaction={transaction} href={href} />
      <TextBlock label="Reason" text={reason ?? ""} bad />
      <Facts
        facts={{
          ...costsOf(transaction),
          "Gas price": gasPrice,
          Network: network && `${network}, chain ${chain}`,
          Block: block && formatCount(block.height),
          "Block hash": block && <code>{block.hash}</code>,
        }}
      />
      <TextBlock label="Returned" text={jsonText(data)} />
      {!!events?.length && <TextBlock label={plural(events.length, "event")} text={events.map(eventText).join("\n")} />}
      <TextBlock label="Continuation" text={jsonText(continuation ?? undefined)} />
      {truncated && <p className="tocsin-muted tocsin-small">Some of its details were too large to keep.</p>}
    </>
  );
}
