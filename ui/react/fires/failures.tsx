// Failed fires in bulk: grouped by their error, and retried or discarded together.

import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";
import { MAX_DELAY_MS } from "../../../core/limits.js";
import { formatDuration, parseDuration } from "../../../core/schedule/duration.js";
import type { FailureGroup } from "../../../gen/tocsin/v1/incident_pb.js";
import { useRecoverFires } from "../data/actions.js";
import { useFailureGroups } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { useChangeFilters } from "../filters.js";
import { formatCount, plural } from "../format.js";
import { checked } from "../jobs/field-errors.js";
import {
  Card,
  type Column,
  ConfirmDialog,
  Facts,
  Field,
  InlineError,
  Loaded,
  RelativeTime,
  Table,
  useToast,
} from "../parts/index.js";
import { type FireFilter, filterFacts, isFiltering } from "./fire-filters.js";

/** More would push the fires themselves off the screen. */
const FIRST_SHOWN = 5;

const COLUMNS: Column<FailureGroup>[] = [
  { header: "Error", cell: ({ error }) => <span className="tocsin-clamp">{error}</span> },
  { header: "Topics", cell: ({ topics }) => <span className="tocsin-clamp">{topics.join(", ")}</span> },
  { header: "First", kind: "fit", cell: (group) => <RelativeTime at={group.firstFailedAt} /> },
  { header: "Last", kind: "fit", cell: (group) => <RelativeTime at={group.lastFailedAt} /> },
  { header: "Its fires", kind: "actions", cell: (group) => <ShowGroup group={group} /> },
];

export function Failures({ filter }: { filter: FireFilter }): ReactNode {
  const query = useFailureGroups(filter);
  const [showsAll, setShowsAll] = useState(false);
  const groupError = query.data?.groups.find(({ errorGroup }) => errorGroup === filter.errorGroup)?.error;
  return (
    <Card
      title="Failures by error"
      actions={useRole() === "write" && <BulkActions filter={filter} groupError={groupError} />}
    >
      <Loaded query={query}>
        {({ groups, count, incomplete }) => (
          <>
            {incomplete && (
              <p className="tocsin-muted tocsin-small">
                Only the newest failed fires were looked through, and {formatCount(count)} of them match. Older ones are
                in no group.
              </p>
            )}
            <Table
              label="Failures by error"
              columns={COLUMNS}
              rows={showsAll ? groups : groups.slice(0, FIRST_SHOWN)}
              rowKey={({ errorGroup }) => errorGroup}
              empty={<p className="tocsin-muted">No failures.</p>}
            />
            {groups.length > FIRST_SHOWN && (
              <div className="tocsin-pager">
                <button type="button" className="tocsin-button tocsin-small" onClick={() => setShowsAll(!showsAll)}>
                  {showsAll ? "Show fewer" : `Show all ${groups.length} groups`}
                </button>
              </div>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}

function ShowGroup({ group: { errorGroup, count } }: { group: FailureGroup }): ReactNode {
  const changeFilters = useChangeFilters();
  return (
    <div className="tocsin-row">
      <button
        type="button"
        className="tocsin-button tocsin-small"
        onClick={() => changeFilters({ group: errorGroup, page: "" })}
      >
        Show {plural(count, "fire")}
      </button>
    </div>
  );
}

interface Choice {
  filter: FireFilter;
  /** An error of the filter's group, if it has one. */
  groupError: string | undefined;
}

const requestOf = (filter: FireFilter, discard: boolean) => ({ ...filter, all: !isFiltering(filter), discard });

function BulkActions(current: Choice): ReactNode {
  // The count is made once, by a click, and not as a read that repeats: the call acts on exactly what was shown.
  const counting = useRecoverFires();
  // The dialog keeps the filter that it counted, even if the screen's changes behind it.
  const [asked, setAsked] = useState<Choice & { discard: boolean }>();
  const ask = (choice: Choice, discard: boolean) => {
    setAsked({ ...choice, discard });
    void counting.run({ ...requestOf(choice.filter, discard), dryRun: true });
  };
  return (
    <div className="tocsin-row">
      <button type="button" className="tocsin-button tocsin-small" onClick={() => ask(current, false)}>
        Retry all…
      </button>
      <button type="button" className="tocsin-button tocsin-small" onClick={() => ask(current, true)}>
        Discard all…
      </button>
      {asked && (
        <BulkDialog
          {...asked}
          counting={counting}
          onCount={() => ask(asked, asked.discard)}
          onClose={() => setAsked(undefined)}
        />
      )}
    </div>
  );
}

interface DialogProps extends Choice {
  discard: boolean;
  counting: ReturnType<typeof useRecoverFires>;
  onCount: () => void;
  onClose: () => void;
}

function BulkDialog({ filter, groupError, discard, counting, onCount, onClose }: DialogProps): ReactNode {
  const { run } = useRecoverFires();
  const { toast } = useToast();
  const [spreadText, setSpreadText] = useState("");
  const spreadMs = checked(() => readSpread(spreadText));
  const { count = 0, failedBy } = counting.data ?? {};
  const verb = discard ? "Discard" : "Retry";

  async function recover(): Promise<void> {
    if (spreadMs.value === undefined) throw new Error("Correct the marked field.");
    const spread = spreadMs.value > 0 ? durationFromMs(spreadMs.value) : undefined;
    const done = (await run({ ...requestOf(filter, discard), spread, failedBy })).count;
    const over = spread ? `, spread over ${formatDuration(spreadMs.value)}` : "";
    // The rest were reached by somebody else, or by an earlier copy of this request whose answer was lost.
    const rest = done < count ? ` ${formatCount(count - done)} had been dealt with since the count.` : "";
    toast(`${discard ? "Discarded" : "Retried"} ${plural(done, "fire")}${over}.${rest}`);
  }

  const effect = discard
    ? "will be skipped, and never run. This cannot be undone."
    : "will be offered again, with a fresh set of attempts.";
  const like = filter.errorGroup && <span className="tocsin-clamp">{groupError ?? filter.errorGroup}</span>;
  return (
    <ConfirmDialog
      title={`${verb} ${isFiltering(filter) ? "the failed fires that match" : "every failed fire"}?`}
      confirmLabel={count > 0 ? `${verb} ${plural(count, "fire")}` : verb}
      action={`${verb}ing ${plural(count, "fire")}`}
      danger={discard}
      isReady={count > 0}
      onConfirm={recover}
      onClose={onClose}
    >
      <p aria-live="polite">
        {counting.isPending && <span className="tocsin-loading">Counting them…</span>}
        {counting.data && count === 0 && "No failed fire matches."}
        {count > 0 && (
          <>
            <strong>{plural(count, "failed fire")}</strong> {effect} Any that fail after this count are left alone.
          </>
        )}
      </p>
      <InlineError error={counting.error} />
      {!counting.isPending && !counting.data && (
        <button type="button" className="tocsin-button" onClick={onCount}>
          Count them
        </button>
      )}
      {isFiltering(filter) && <Facts facts={{ "Errors like": like, ...filterFacts(filter) }} />}
      {!discard && (
        <Field label="Spread over" hint="Such as 10m or 2h, oldest first. Empty is all at once." error={spreadMs.error}>
          <input value={spreadText} onChange={(event) => setSpreadText(event.target.value)} />
        </Field>
      )}
    </ConfirmDialog>
  );
}

function readSpread(text: string): number {
  const spreadMs = text.trim() === "" ? 0 : parseDuration(text, "spread");
  if (spreadMs > MAX_DELAY_MS) throw new Error(`Use at most ${formatDuration(MAX_DELAY_MS)}.`);
  return spreadMs;
}
