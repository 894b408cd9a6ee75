import type { FormatStep } from "../formats.js";

// The statements for each step in formats.ts. Those that have been released never change.
//
// A row holds the codec's line in `record`; its other columns only serve indexes. Ids are bytea, since
// text cannot hold NUL. Every secondary index is partial, if only by IS NOT NULL: once a table has been
// analyzed while empty, all its indexes look equally cheap, and a lookup by key might walk the wrong one.

/** Rows that come and go are vacuumed by their number, not by their share of a table full of future timers. */
const QUEUE_STORAGE = `autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000, vacuum_truncate = off`;

// The rows of the three indexes of waiting fires by topic. A query must repeat one for the planner to use its index.
export const LIVE = "offerable AND NOT dry_run";
export const DRY_RUNS = "offerable AND dry_run";
export const POSTPONED = "state = 'waiting' AND NOT offerable";
/** The rows of the index by which a source's fires are withdrawn. */
export const WAITING_DEADLINES = "state = 'waiting' AND source IS NOT NULL";

const FIRE_COLUMNS = "id, topic, state, source, claim_id, scheduled_at_ms, job_id, record, last_id, fire_count";

export const MIGRATIONS: Record<FormatStep, string> = {
  "first-release": `
  CREATE TABLE deadlines (
    source bytea,
    claim_id bytea,
    due_at_ms bigint NOT NULL,
    record text NOT NULL,
    PRIMARY KEY (source, claim_id)
  ) WITH (${QUEUE_STORAGE});
  CREATE INDEX deadlines_due ON deadlines (due_at_ms, source, claim_id) WHERE due_at_ms IS NOT NULL;

  CREATE TABLE jobs (
    id bytea PRIMARY KEY,
    due_at_ms bigint,
    record text NOT NULL
  ) WITH (${QUEUE_STORAGE});
  CREATE INDEX jobs_due ON jobs (due_at_ms) WHERE due_at_ms IS NOT NULL;

  CREATE TABLE batches (
    id bytea PRIMARY KEY,
    job_id bytea NOT NULL,
    due_at_ms bigint NOT NULL,
    record text NOT NULL
  );
  CREATE INDEX batches_due ON batches (due_at_ms) WHERE due_at_ms IS NOT NULL;
  CREATE INDEX batches_of_job ON batches (job_id, id) WHERE job_id IS NOT NULL;

  CREATE VIEW timers AS
    SELECT due_at_ms FROM deadlines UNION ALL SELECT due_at_ms FROM jobs UNION ALL SELECT due_at_ms FROM batches;

  CREATE TABLE marks (
    scope bytea,
    name bytea,
    expires_at_ms bigint,
    record text NOT NULL,
    PRIMARY KEY (scope, name)
  );
  CREATE INDEX marks_expiring ON marks (expires_at_ms) WHERE expires_at_ms IS NOT NULL;

  CREATE TABLE live_fires (
    id bytea PRIMARY KEY,
    topic bytea NOT NULL,
    state text NOT NULL,
    source bytea,
    claim_id bytea,
    scheduled_at_ms bigint NOT NULL,
    job_id bytea,
    offerable boolean NOT NULL,
    dry_run boolean NOT NULL,
    wake_at_ms bigint,
    holder bytea,
    record text NOT NULL
  ) WITH (${QUEUE_STORAGE});
  CREATE INDEX live_fires_offerable ON live_fires (id) WHERE offerable;
  CREATE INDEX live_fires_offerable_by_topic ON live_fires (topic, id) WHERE offerable AND topic IS NOT NULL;
  CREATE INDEX live_fires_waking ON live_fires (wake_at_ms) WHERE wake_at_ms IS NOT NULL;
  CREATE INDEX live_fires_held ON live_fires (holder) WHERE holder IS NOT NULL;
  CREATE INDEX live_fires_of_deadline ON live_fires (source, scheduled_at_ms, claim_id) WHERE source IS NOT NULL;
  CREATE INDEX live_fires_of_job ON live_fires (job_id, id) WHERE job_id IS NOT NULL;

  CREATE TABLE finished_fires (
    id bytea PRIMARY KEY,
    topic bytea NOT NULL,
    state text NOT NULL,
    source bytea,
    claim_id bytea,
    scheduled_at_ms bigint NOT NULL,
    job_id bytea,
    finished_at_ms bigint NOT NULL,
    record text NOT NULL
  ) WITH (autovacuum_vacuum_scale_factor = 0.02);
  CREATE INDEX finished_fires_by_age ON finished_fires (finished_at_ms) WHERE finished_at_ms IS NOT NULL;
  CREATE INDEX finished_fires_of_topic ON finished_fires (topic, id) WHERE topic IS NOT NULL;
  CREATE INDEX finished_fires_not_done ON finished_fires (state, id) WHERE state <> 'done';
  CREATE INDEX finished_fires_of_deadline ON finished_fires (source, scheduled_at_ms, claim_id) WHERE source IS NOT NULL;
  CREATE INDEX finished_fires_of_job ON finished_fires (job_id, id) WHERE job_id IS NOT NULL;

  CREATE VIEW fires AS
    SELECT id, topic, state, source, claim_id, scheduled_at_ms, job_id, record FROM live_fires
    UNION ALL
    SELECT id, topic, state, source, claim_id, scheduled_at_ms, job_id, record FROM finished_fires;

  CREATE TABLE counts (
    backend integer,
    name text,
    topic bytea,
    amount bigint NOT NULL,
    PRIMARY KEY (backend, name, topic)
  ) WITH (fillfactor = 50);

  CREATE TABLE unreadable_records (
    set_aside_at timestamptz NOT NULL DEFAULT now(),
    from_table text NOT NULL,
    reason text NOT NULL,
    content jsonb NOT NULL
  );

  -- A crash empties these two together, which a follower notices as a gap.
  CREATE UNLOGGED TABLE followers (
    id uuid PRIMARY KEY,
    replica uuid NOT NULL,
    expires_at timestamptz NOT NULL
  );
  CREATE UNLOGGED TABLE fire_news (
    position bigint GENERATED ALWAYS AS IDENTITY,
    written_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    written_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    replica uuid NOT NULL,
    records text NOT NULL
  ) WITH (${QUEUE_STORAGE});
  CREATE INDEX fire_news_by_transaction ON fire_news (written_by);
  `,

  // A failed fire's time moves to a column of its own, and so out of the index that retention follows. Only those rows
  // are rewritten. A dry run is known by how its line ends in format 1: a cast to JSON would fail on a damaged line.
  "keep-failed-fires": `
  ALTER TABLE batches ALTER due_at_ms DROP NOT NULL;
  ALTER TABLE deadlines ADD topic bytea;
  ALTER TABLE jobs ADD topic bytea;
  DROP INDEX jobs_due;
  CREATE INDEX jobs_due ON jobs (due_at_ms, id) WHERE due_at_ms IS NOT NULL;
  ALTER TABLE finished_fires ALTER finished_at_ms DROP NOT NULL, ADD failed_at_ms bigint;
  UPDATE finished_fires SET failed_at_ms = finished_at_ms, finished_at_ms = NULL
    WHERE state = 'failed' AND record !~ ',"simulation","(live|test)",null,[01]]]$';
  CREATE INDEX finished_fires_failed ON finished_fires (failed_at_ms) WHERE failed_at_ms IS NOT NULL;
  ALTER TABLE counts DROP CONSTRAINT counts_pkey, ADD PRIMARY KEY (topic, name, backend);
  INSERT INTO counts SELECT 0, name, '', sum(amount) FROM counts WHERE topic <> '' GROUP BY name;
  CREATE INDEX live_fires_dry_runs ON live_fires (topic, id) WHERE ${DRY_RUNS};
  CREATE INDEX live_fires_postponed ON live_fires (topic, id) WHERE ${POSTPONED};
  DROP INDEX live_fires_offerable;
  DROP INDEX live_fires_offerable_by_topic;
  CREATE INDEX live_fires_queued ON live_fires (topic, id) WHERE ${LIVE};

  -- A row may hold a pack of fires. Those of format 1 hold one each, and are not rewritten for this.
  ALTER TABLE live_fires ADD last_id bytea, ADD fire_count integer NOT NULL DEFAULT 1;
  ALTER TABLE finished_fires ADD last_id bytea, ADD fire_count integer NOT NULL DEFAULT 1;
  CREATE INDEX live_fires_withdrawable ON live_fires (source, id) WHERE ${WAITING_DEADLINES};
  CREATE OR REPLACE VIEW fires AS SELECT ${FIRE_COLUMNS} FROM live_fires UNION ALL SELECT ${FIRE_COLUMNS} FROM finished_fires;
  CREATE TABLE packed_deadlines (
    source bytea NOT NULL,
    scheduled_at_ms bigint NOT NULL,
    claim_id bytea NOT NULL,
    id bytea NOT NULL
  ) WITH (autovacuum_vacuum_scale_factor = 0.02);
  CREATE INDEX packed_deadlines_by_key ON packed_deadlines (source, scheduled_at_ms, claim_id);
  CREATE VIEW fired_deadlines AS
    SELECT source, scheduled_at_ms, claim_id FROM packed_deadlines
    UNION ALL
    SELECT source, scheduled_at_ms, claim_id FROM fires;
  `,
};
