CREATE TABLE queuety_jobs (
    -- Public columns. A job's claim and its completion each add an entry to the primary key.
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY WITH (fillfactor = 30),
    queue text NOT NULL DEFAULT 'default',
    handler text NOT NULL,
    payload jsonb NOT NULL DEFAULT '{}',
    status text NOT NULL DEFAULT 'pending',
    priority integer NOT NULL DEFAULT 0,
    attempts integer NOT NULL DEFAULT 0,
    max_attempts integer,
    available_at timestamptz NOT NULL DEFAULT now(),
    reserved_at timestamptz,  -- the last beat; in no index, so that beats are HOT updates
    heartbeat_data jsonb,
    result jsonb,
    error_message text,
    workflow_id bigint,

    -- What the dispatch asked for. It outranks the handler's settings at every claim.
    options jsonb,
    unique_key text,
    created_at timestamptz NOT NULL DEFAULT now(),
    heavy_bytes integer,  -- the printed size of a payload that is past 64 KiB
    -- A pending job is ready once available_at <= checked_at. Comparing two columns, not the
    -- clock, lets partial indexes keep ready and delayed jobs apart.
    checked_at timestamptz NOT NULL DEFAULT clock_timestamp(),

    -- The latest attempt.
    lease uuid,
    sidecar_id uuid,
    worker text,
    started_at timestamptz,
    stale_timeout float8,
    timeout float8,
    backoff float8,
    inherits_max_attempts boolean NOT NULL DEFAULT false,
    inspection jsonb,  -- {stack, bystander} of a silent handler; the next beat clears it

    -- History across attempts.
    progress_at timestamptz,  -- when heartbeat_data last changed
    finished_at timestamptz,
    suspect boolean NOT NULL DEFAULT false,
    uncharged smallint NOT NULL DEFAULT 0,
    uncharged_in_a_row smallint NOT NULL DEFAULT 0,

    -- The stream.
    chunk_count integer NOT NULL DEFAULT 0,
    generation integer NOT NULL DEFAULT 0,  -- how often it started over
    restarted_by uuid,
    watched boolean NOT NULL DEFAULT false,  -- someone waits or follows, so changes notify

    -- PostgreSQL parses this again for every statement, so it is kept short.
    CONSTRAINT queuety_job_state CHECK (CASE
        WHEN finished_at IS NOT NULL
            THEN lease IS NULL AND status = ANY ('{completed,buried,cancelled}')
        WHEN lease IS NULL THEN status = 'pending'
        ELSE status = 'processing' AND reserved_at IS NOT NULL AND sidecar_id IS NOT NULL
    END)
) WITH (
    -- A row doubles in size when it is claimed, and a beat needs room for a second version.
    fillfactor = 30,
    -- Dead rows slow claims however many finished jobs are kept, so the threshold barely scales.
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_index_cleanup = on,
    vacuum_truncate = off
);

CREATE INDEX queuety_jobs_ready ON queuety_jobs (queue, handler, priority DESC, id)
    WHERE status = 'pending' AND available_at <= checked_at;
CREATE INDEX queuety_jobs_delayed ON queuety_jobs (queue, available_at)
    WHERE status = 'pending' AND available_at > checked_at;
CREATE INDEX queuety_jobs_running ON queuety_jobs (sidecar_id) WHERE status = 'processing';
CREATE INDEX queuety_jobs_finished ON queuety_jobs (status, finished_at)
    WHERE finished_at IS NOT NULL;
CREATE UNIQUE INDEX queuety_jobs_unique_key ON queuety_jobs (unique_key)
    WHERE unique_key IS NOT NULL AND finished_at IS NULL;

CREATE TABLE queuety_job_events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint NOT NULL REFERENCES queuety_jobs ON DELETE CASCADE,
    cause text NOT NULL,
    charged boolean NOT NULL,
    pod text,
    heartbeat_data jsonb,
    detail text NOT NULL,
    ended_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz NOT NULL,
    lease uuid NOT NULL,
    sidecar_id uuid NOT NULL,
    pod_uid text
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX queuety_job_events_job ON queuety_job_events (job_id, id);
CREATE INDEX queuety_job_events_crashes ON queuety_job_events (pod_uid) WHERE cause = 'crashed';

-- A trigger removes a deleted job's chunks: a foreign key would cost a lookup for every chunk.
CREATE TABLE queuety_chunks (
    job_id bigint NOT NULL,
    chunk_index integer NOT NULL,
    content text NOT NULL,
    PRIMARY KEY (job_id, chunk_index)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE TABLE queuety_workflows (
    -- One sequence for both, so that an id names a job or a workflow and never both.
    id bigint PRIMARY KEY DEFAULT nextval('queuety_jobs_id_seq'),
    name text NOT NULL,
    status text NOT NULL DEFAULT 'running'
        CONSTRAINT queuety_workflow_status
        CHECK (status IN ('running', 'completed', 'failed', 'cancelled')),
    state jsonb NOT NULL,
    steps jsonb NOT NULL,
    step integer NOT NULL DEFAULT 0,
    job_id bigint,  -- the job of the current step
    earlier_jobs bigint[] NOT NULL DEFAULT '{}',
    error_message text,
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX queuety_workflows_expiring ON queuety_workflows (finished_at)
    WHERE status IN ('completed', 'cancelled');
CREATE INDEX queuety_workflows_open ON queuety_workflows (status, id) WHERE status <> 'completed';

CREATE TABLE queuety_paused_queues (queue text PRIMARY KEY);

CREATE TABLE queuety_sidecars (
    id uuid PRIMARY KEY,
    cluster text,
    namespace text,
    pod text,
    pod_uid text,
    node text,
    revision text,
    workers jsonb NOT NULL,  -- name, slots, queues and handlers of each worker process
    seen_at timestamptz NOT NULL,
    -- Every beat that the pod had made by then is stored, except those of delayed_leases.
    caught_up_at timestamptz NOT NULL,
    delayed_leases uuid[] NOT NULL,
    clock_offset interval NOT NULL,  -- the database's clock minus the node's
    vouched_until timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 30);

-- What a pod template can run. It outlives the pods, for scaling from zero.
CREATE TABLE queuety_revisions (
    revision text PRIMARY KEY,
    queues text[] NOT NULL,
    handlers text[],  -- NULL: a loop that takes any handler
    seen_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- One row, which every report and sweep touches. A gap in it is an outage.
CREATE TABLE queuety_pulse (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    touched_at timestamptz NOT NULL DEFAULT '-infinity',
    resumed_at timestamptz NOT NULL DEFAULT '-infinity',
    swept_at timestamptz NOT NULL DEFAULT '-infinity',
    operator_swept_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO queuety_pulse DEFAULT VALUES;

CREATE TABLE queuety_settings (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    retention interval NOT NULL DEFAULT '7 days' CHECK (retention >= '0'),
    -- Retention met rows that it could not delete. For a day it looks only past them.
    kept_until timestamptz NOT NULL DEFAULT '-infinity',
    kept_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO queuety_settings DEFAULT VALUES;

-- LZ4 compresses large values many times faster than the default, where the server has it.
DO $$ BEGIN
    ALTER TABLE queuety_jobs ALTER payload SET COMPRESSION lz4, ALTER result SET COMPRESSION lz4,
        ALTER heartbeat_data SET COMPRESSION lz4;
    ALTER TABLE queuety_chunks ALTER content SET COMPRESSION lz4;
    ALTER TABLE queuety_workflows ALTER state SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END $$;
