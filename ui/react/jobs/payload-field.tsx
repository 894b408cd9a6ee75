import { type ReactNode, useState } from "react";
import type { PactParam } from "../../../gen/tocsin/v1/pact_pb.js";
import type { Target } from "../data/reads.js";
import { useHost } from "../host.js";
import { Field, InlineError } from "../parts/index.js";
import { sentence } from "./field-errors.js";
import { type Draft, TextField } from "./form-controls.js";
import { type Entries, entriesOf, isNumeric, limitsText, problemOf, withEntry } from "./pact-payload.js";

/** The default editor, `children`, within the host's slot if it has one. */
export function PayloadSlot(props: { draft: Draft; target: Target | undefined; children: ReactNode }): ReactNode {
  const { draft, target, children } = props;
  const { PayloadEditor } = useHost().slots;
  if (!PayloadEditor) return children;
  return (
    <PayloadEditor
      topic={draft.form.topic.trim()}
      target={target}
      value={draft.form.payload}
      error={draft.errors.payload}
      onChange={(payload) => draft.change({ payload })}
    >
      {children}
    </PayloadEditor>
  );
}

/** A field for each parameter, or the JSON where the user asks for it or the fields cannot show it all. */
export function PactPayload({ draft, params }: { draft: Draft; params: readonly PactParam[] }): ReactNode {
  const entries = entriesOf(params, draft.form.payload);
  // It stays JSON once it fits, or the text area would vanish under the user's hands.
  const [isJson, setJson] = useState(false);
  if (!entries && !isJson) setJson(true);
  const names = params.map(({ name }) => name).join(", ");
  const hint = names ? `An object with ${names}. Put amounts in quotes.` : "This target takes no parameters.";
  return (
    <>
      {entries && !isJson ? (
        <>
          {params.length === 0 && <p className="tocsin-muted">{hint}</p>}
          {params.map((param) => (
            <ParamField key={param.name} draft={draft} entries={entries} param={param} />
          ))}
          {!params.some((param) => problemOf(entries, param)) && <InlineError error={draft.errors.payload} />}
        </>
      ) : (
        <TextField draft={draft} name="payload" hint={hint} rows={5} className="tocsin-mono" />
      )}
      <div className="tocsin-row">
        <button
          type="button"
          className="tocsin-button tocsin-small"
          disabled={!entries}
          onClick={() => setJson(!isJson)}
        >
          {isJson ? "Edit as a form" : "Edit as JSON"}
        </button>
        {!entries && <span className="tocsin-muted tocsin-small">The form cannot show all of this payload.</span>}
      </div>
    </>
  );
}

function ParamField({ draft, entries, param }: { draft: Draft; entries: Entries; param: PactParam }): ReactNode {
  const { name, description, defaultValue } = param;
  const isGiven = entries.has(name);
  const problem = (isGiven || draft.showsMissing) && problemOf(entries, param);
  const value = String(entries.get(name) ?? "");
  const control = {
    value,
    "aria-required": defaultValue === undefined,
    onChange: (event: { target: { value: string } }) =>
      draft.change({ payload: withEntry(entries, param, event.target.value) }),
  };
  const unset = defaultValue === undefined ? undefined : `Default: ${defaultValue}`;
  const listed = param.type === "bool" && param.oneOf.length === 0 ? ["true", "false"] : param.oneOf;
  return (
    <Field
      label={name}
      hint={[description, limitsText(param)].filter(Boolean).join(" · ")}
      error={problem ? sentence(problem) : undefined}
    >
      {/* A list cannot tell an empty text from no value. */}
      {listed.length > 0 && !(isGiven && value === "") ? (
        <select {...control}>
          <option value="">{unset ?? "Choose…"}</option>
          {[...new Set([...listed, value])].filter(Boolean).map((option) => (
            <option key={option} value={option}>
              {option}
            </option>
          ))}
        </select>
      ) : (
        <input
          {...control}
          className={isNumeric(param) ? "tocsin-mono" : undefined}
          placeholder={isGiven ? undefined : unset}
          autoComplete="off"
          autoCapitalize="none"
          spellCheck={false}
        />
      )}
    </Field>
  );
}
