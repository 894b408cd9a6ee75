import { type KeyboardEvent, type ReactNode, useId } from "react";
import type { Target } from "../data/reads.js";
import { Card } from "../parts/index.js";
import { SHOWN_FIELDS } from "./choices.js";
import type { FieldErrors } from "./field-errors.js";
import type { Draft } from "./form-controls.js";
import { CalendarSection, FieldsSection, NameSection, ScheduleSection } from "./form-sections.js";
import type { FieldName } from "./job-form.js";
import { GasFacts, ModeNotice, SendingFacts, SignerFacts, TransactionFacts } from "./pact-facts.js";
import { PactPayload, PayloadSlot } from "./payload-field.js";

const TABS = ["Configuration", "Payload", "Gas payer", "Signatures", "Execution"] as const;
export type Tab = (typeof TABS)[number];

const LIMITS = SHOWN_FIELDS.filter(({ form }) => form.section === "limits");
const DELIVERY = SHOWN_FIELDS.filter(({ form }) => form.section === "delivery");

function tabOf(name: FieldName): Tab {
  if (name === "payload") return "Payload";
  const isDelivery = DELIVERY.some((field) => field.name === name);
  return isDelivery && name !== "topic" && name !== "mode" ? "Execution" : "Configuration";
}

/** In the order of the tabs. */
export function tabsWithErrors(errors: FieldErrors): Tab[] {
  const names = (Object.keys(errors) as FieldName[]).filter((name) => errors[name]);
  return TABS.filter((tab) => names.some((name) => tabOf(name) === tab));
}

interface Props {
  draft: Draft;
  isNew: boolean;
  target: Target | undefined;
  preview: ReactNode;
  tab: Tab;
  onTab: (tab: Tab) => void;
}

/**
 * The builder's fields: on one page, or in tabs for a Pact target. The one page is the first tab's panel, so the
 * control that chooses the target keeps its focus when the tabs come or go.
 */
export function BuilderFields({ draft, isNew, target, preview, tab, onTab }: Props): ReactNode {
  const id = useId();
  const pact = target?.pact;
  const panel = (name: Tab) => ({
    role: "tabpanel",
    id: `${id}-panel-${TABS.indexOf(name)}`,
    "aria-labelledby": `${id}-tab-${TABS.indexOf(name)}`,
    className: "tocsin-builder-panel",
    hidden: name !== tab,
    tabIndex: 0,
  });
  const delivery = (on: Tab) => DELIVERY.filter(({ name }) => !pact || tabOf(name) === on);
  // Starting paused means nothing to a job that exists. The form keeps its value all the same.
  const limits = LIMITS.filter(({ name }) => isNew || name !== "startPaused");
  const section = { draft, target };
  return (
    <>
      {pact && (
        <div className="tocsin-builder-tabs tocsin-stack">
          <ModeNotice pact={pact} mode={draft.form.mode} />
          <TabList id={id} tab={tab} onTab={onTab} marked={tabsWithErrors(draft.errors)} />
        </div>
      )}
      <div {...(pact ? panel("Configuration") : { className: "tocsin-builder-page" })}>
        <div className="tocsin-stack">
          <NameSection draft={draft} isNew={isNew} />
          {pact && <TransactionFacts pact={pact} />}
          <ScheduleSection draft={draft} />
          <CalendarSection draft={draft} />
        </div>
        <aside className="tocsin-builder-preview">{preview}</aside>
        <div className="tocsin-stack">
          <FieldsSection {...section} title="Limits" fields={limits} />
          <FieldsSection {...section} title="Delivery" fields={delivery("Configuration")} />
        </div>
      </div>
      {pact && (
        <>
          <div {...panel("Payload")}>
            <Card title="Parameters">
              <PayloadSlot {...section}>
                <PactPayload key={target.name} draft={draft} params={pact.params} />
              </PayloadSlot>
            </Card>
            <TransactionFacts pact={pact} />
          </div>
          <div {...panel("Gas payer")}>
            <GasFacts pact={pact} />
          </div>
          <div {...panel("Signatures")}>
            <SignerFacts pact={pact} />
          </div>
          <div {...panel("Execution")}>
            <FieldsSection {...section} title="Timing and retries" fields={delivery("Execution")} />
            <SendingFacts pact={pact} />
          </div>
        </>
      )}
    </>
  );
}

function TabList({ id, tab, onTab, marked }: Pick<Props, "tab" | "onTab"> & { id: string; marked: Tab[] }): ReactNode {
  const move = (event: KeyboardEvent) => {
    const at = TABS.indexOf(tab);
    const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % TABS.length, Home: 0, End: -1 }[event.key];
    // Alt with an arrow is the browser's Back or Forward.
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    onTab(TABS.at(to) as Tab);
    [...event.currentTarget.querySelectorAll("button")].at(to)?.focus();
  };
  return (
    <div role="tablist" aria-label="Parts of the job" className="tocsin-tabs" onKeyDown={move}>
      {TABS.map((name, index) => (
        <button
          key={name}
          type="button"
          role="tab"
          id={`${id}-tab-${index}`}
          aria-controls={`${id}-panel-${index}`}
          aria-selected={name === tab}
          aria-label={marked.includes(name) ? `${name}, has an error` : undefined}
          tabIndex={name === tab ? 0 : -1}
          onClick={() => onTab(name)}
        >
          {name}
          {marked.includes(name) && (
            <span className="tocsin-tab-mark" aria-hidden="true">
              !
            </span>
          )}
        </button>
      ))}
    </div>
  );
}
