// What the operator fixed about a Pact target, for the builder's tabs and the job's page. It is text, never a control.

import type { ReactNode } from "react";
import { formatDuration } from "../../../core/schedule/duration.js";
import { JobMode } from "../../../gen/tocsin/v1/fire_pb.js";
import type { PactTarget } from "../../../gen/tocsin/v1/pact_pb.js";
import { useSession } from "../data/session.js";
import { formatCount, plural } from "../format.js";
import { Badge, Card, Facts, TextBlock } from "../parts/index.js";

interface Props {
  pact: PactTarget;
}

/** `mode` is as the form holds it: empty leaves it to the server. */
interface ModeProps extends Props {
  mode: string;
}

function useIsTest(mode: string): boolean {
  const { data: session } = useSession();
  return mode ? mode === "test" : session?.defaultMode === JobMode.TEST;
}

export function ModeNotice({ pact, mode }: ModeProps): ReactNode {
  const isTest = useIsTest(mode);
  const inTest = pact.hasTestNode
    ? "Its fires go to the target's test node, with the test keys. The settings shown are the live ones."
    : `Its fires are only pre-flighted on ${pact.network}. Nothing is sent.`;
  return (
    <p className={`tocsin-notice tocsin-tone-${isTest ? "info" : "warn"}`} role="status">
      <strong>
        {isTest ? "Test mode" : "Live mode"}
        {!mode && ", by the server's default"}.
      </strong>{" "}
      {isTest ? inTest : `Its fires send real transactions on ${pact.network}, chain ${pact.chain}.`}
    </p>
  );
}

export function Fixed({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <Card title={title} actions={<Badge>Fixed by the operator</Badge>}>
      {children}
    </Card>
  );
}

export function TransactionFacts({ pact: { network, chain, resolver, code } }: Props): ReactNode {
  return (
    <Fixed title="Transaction">
      <Facts facts={{ Network: network, Chain: chain, Resolver: resolver }} />
      <TextBlock label="Code" text={code} />
    </Fixed>
  );
}

export function GasFacts({ pact }: Props): ReactNode {
  return (
    <Fixed title="Gas">
      <Facts
        facts={{
          [pact.gasStation ? "Paid by the gas station" : "Paid by the account"]: <code>{pact.sender}</code>,
          "Gas limit": pact.gasLimit ? formatCount(pact.gasLimit) : "Calibrated by a pre-flight",
          "Highest gas limit": formatCount(pact.gasCeiling),
          "Gas price": pact.gasPrice || "The chain's lowest",
          "Highest fee": pact.maxFee,
        }}
      />
    </Fixed>
  );
}

export function SignerFacts({ pact }: Props): ReactNode {
  return (
    <Fixed title="Signers">
      <ol className="tocsin-signers">
        {pact.signers.map(({ publicKey, capabilities }, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: a key may sign twice, and signers keep their order.
          <li key={index} className="tocsin-stack">
            <Facts facts={{ [`Public key ${index + 1}`]: <code>{publicKey}</code> }} />
            <TextBlock label="Signs for" text={capabilities.join("\n")} whenEmpty="No capability is listed." />
          </li>
        ))}
      </ol>
    </Fixed>
  );
}

export function SendingFacts({ pact }: Props): ReactNode {
  return (
    <Fixed title="Sending">
      <Facts
        facts={{
          "Transactions in a UTC day": `Up to ${formatCount(pact.maxPerDay)}`,
          "A result counts": pact.confirmations ? `After ${plural(pact.confirmations, "more block")}` : "Once mined",
          "Not sent if later than": formatDuration(Number(pact.maxLatenessSeconds) * 1000),
          "In test mode": pact.hasTestNode ? "Sends to a test node" : "Only pre-flights",
        }}
      />
    </Fixed>
  );
}

/** All of it, for the job's page, where it must not push the history out of sight. */
export function PactTargetFacts({ pact }: Props): ReactNode {
  return (
    <details className="tocsin-pact-target">
      <summary>What the target fixes: code, gas, signers and limits</summary>
      <div className="tocsin-job-overview">
        <TransactionFacts pact={pact} />
        <GasFacts pact={pact} />
        <SignerFacts pact={pact} />
        <SendingFacts pact={pact} />
      </div>
    </details>
  );
}
