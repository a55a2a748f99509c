-- The writes of a running attempt. Each names its lease, is safe to repeat, passes over locked
-- rows, and returns the leases that it wrote.

-- [{id, lease, progress, age}]. `age` backdates a beat that is sent again after a reconnection.
CREATE OR REPLACE FUNCTION queuety_store_beats(beats jsonb) RETURNS SETOF uuid
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY
    UPDATE queuety_jobs AS job SET
        reserved_at = greatest(
            job.reserved_at, moment - make_interval(secs => coalesce(beat.age, 0))),
        heartbeat_data = coalesce(beat.progress, job.heartbeat_data),
        progress_at = CASE
            WHEN beat.progress IS NULL OR beat.progress = job.heartbeat_data THEN job.progress_at
            ELSE moment END,
        inspection = NULL
    FROM jsonb_to_recordset(beats) AS beat (id bigint, lease uuid, progress jsonb, age float8)
    CROSS JOIN LATERAL (
        SELECT ctid AS address FROM queuety_jobs WHERE id = beat.id AND lease = beat.lease
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS held
    WHERE job.ctid = held.address
    RETURNING beat.lease;
END $$;

-- [{id, lease, stack, bystander}]
CREATE OR REPLACE FUNCTION queuety_store_inspections(notes jsonb) RETURNS SETOF uuid
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    UPDATE queuety_jobs AS job
    SET inspection = jsonb_build_object('stack', note.stack, 'bystander', note.bystander)
    FROM jsonb_to_recordset(notes) AS note (id bigint, lease uuid, stack text, bystander boolean)
    CROSS JOIN LATERAL (
        SELECT ctid AS address FROM queuety_jobs WHERE id = note.id AND lease = note.lease
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS held
    WHERE job.ctid = held.address
    RETURNING note.lease;
END $$;

-- [{id, lease, index, chunks, restart}]. Chunks that are already stored are passed over.
CREATE OR REPLACE FUNCTION queuety_store_chunks(appends jsonb) RETURNS SETOF uuid
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    locked bigint[];
    restarted bigint[];
    gap text;
BEGIN
    SELECT array_agg(job.id),
        array_agg(job.id) FILTER (WHERE a.restart AND job.restarted_by IS DISTINCT FROM a.lease),
        min(format('chunk %s would leave a gap after the %s stored', a.index, job.chunk_count))
            FILTER (WHERE a.index > job.chunk_count)
    INTO locked, restarted, gap
    FROM jsonb_to_recordset(appends) AS a (id bigint, lease uuid, index integer, restart boolean)
    CROSS JOIN LATERAL (
        SELECT id, chunk_count, restarted_by FROM queuety_jobs WHERE id = a.id AND lease = a.lease
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS job;
    IF gap IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = gap;
    END IF;
    IF restarted IS NOT NULL THEN
        DELETE FROM queuety_chunks WHERE job_id = ANY (restarted);
        UPDATE queuety_jobs
        SET chunk_count = 0, generation = generation + 1, restarted_by = lease
        WHERE id = ANY (restarted);
    END IF;

    RETURN QUERY
    WITH held AS MATERIALIZED (
        SELECT a.*, job.*,
            greatest(job.stored, a.index + jsonb_array_length(a.chunks)) AS total
        FROM jsonb_to_recordset(appends) AS a (id bigint, lease uuid, index integer, chunks jsonb)
        CROSS JOIN LATERAL (
            SELECT ctid AS address, chunk_count AS stored FROM queuety_jobs
            WHERE id = a.id AND lease = a.lease OFFSET 0
        ) AS job
        WHERE a.id IN (SELECT unnest(locked)) IS TRUE
    ), inserted AS (
        INSERT INTO queuety_chunks (job_id, chunk_index, content)
        SELECT held.id, held.index + chunk.number - 1, chunk.content
        FROM held, jsonb_array_elements_text(held.chunks) WITH ORDINALITY AS chunk (content, number)
        WHERE held.index + chunk.number > held.stored
    )
    UPDATE queuety_jobs AS job SET
        chunk_count = held.total, reserved_at = moment, progress_at = moment, inspection = NULL,
        heartbeat_data = jsonb_build_object('streaming_chunks', held.total)
    FROM held WHERE job.ctid = held.address
    RETURNING held.lease;
END $$;

-- [{id, lease, result}]
CREATE OR REPLACE FUNCTION queuety_store_results(results jsonb) RETURNS SETOF uuid
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY
    UPDATE queuety_jobs AS job SET
        status = 'completed', result = done.result, finished_at = moment, lease = NULL,
        error_message = NULL, inspection = NULL
    FROM jsonb_to_recordset(results) AS done (id bigint, lease uuid, result jsonb)
    CROSS JOIN LATERAL (
        SELECT ctid AS address FROM queuety_jobs WHERE id = done.id AND lease = done.lease
            AND (workflow_id IS NULL OR queuety_try_workflow(workflow_id))
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS held
    WHERE job.ctid = held.address
    RETURNING done.lease;
END $$;

-- Ends an attempt that did not complete: records the event, and requeues, buries or cancels the
-- job. Returns the job's new status, or NULL if the lease is gone or the row is locked.
CREATE OR REPLACE FUNCTION queuety_end_attempt(
    job_id bigint, token uuid, cause text, charged boolean, message text,
    detail text DEFAULT NULL, delay float8 DEFAULT NULL, bury boolean DEFAULT false,
    shared boolean DEFAULT false
) RETURNS text LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    moment timestamptz := clock_timestamp();
    job record;
    in_a_row integer;
    outcome text := 'pending';
BEGIN
    SELECT j.queue, j.attempts, j.max_attempts, j.backoff, j.suspect, j.uncharged,
        j.uncharged_in_a_row, j.progress_at > j.started_at AS advanced
    INTO job FROM queuety_jobs AS j WHERE j.id = job_id AND j.lease = token
        AND (j.workflow_id IS NULL OR cause = 'cancelled' OR queuety_try_workflow(j.workflow_id))
    FOR NO KEY UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    -- A crash in company charges only a job that was under suspicion already.
    charged := charged AND (job.suspect OR NOT shared);
    in_a_row := CASE WHEN charged OR job.advanced THEN 0 ELSE job.uncharged_in_a_row + 1 END;

    IF cause = 'cancelled' THEN
        outcome := 'cancelled';
    ELSIF bury OR (charged AND job.attempts >= job.max_attempts) THEN
        outcome := 'buried';
    ELSIF in_a_row >= 25 THEN
        outcome := 'buried';
        message := '25 attempts in a row ended with no new progress; the last: ' || message;
    ELSIF NOT charged AND job.uncharged + 1 >= 1000 THEN
        outcome := 'buried';
        message := '1,000 attempts ended uncharged; the last: ' || message;
    ELSIF charged AND (cause IN ('error', 'timeout') OR EXISTS (
        SELECT FROM queuety_job_events AS earlier
        WHERE earlier.job_id = job_id AND earlier.cause IN ('crashed', 'oom_killed')
            AND earlier.charged AND cause IN ('crashed', 'oom_killed')
    )) THEN
        delay := least(job.backoff * 2 ^ least(job.attempts - 1, 30), greatest(job.backoff, 3600))
            * (0.75 + random() / 2);
    END IF;

    INSERT INTO queuety_job_events (
        job_id, cause, charged, pod, pod_uid, heartbeat_data, detail, started_at, lease, sidecar_id
    )
    SELECT j.id, cause, charged, s.pod, s.pod_uid, j.heartbeat_data, coalesce(detail, message),
        j.started_at, j.lease, j.sidecar_id
    FROM queuety_jobs AS j LEFT JOIN queuety_sidecars AS s ON s.id = j.sidecar_id
    WHERE j.id = job_id;

    UPDATE queuety_jobs AS j SET
        status = outcome, lease = NULL, reserved_at = NULL, inspection = NULL, error_message = message,
        attempts = j.attempts - (NOT charged)::integer,
        uncharged = j.uncharged + (NOT charged)::integer,
        uncharged_in_a_row = in_a_row,
        suspect = j.suspect OR shared,
        finished_at = CASE WHEN outcome <> 'pending' THEN moment END,
        available_at = moment + make_interval(secs => coalesce(delay, 0)),
        checked_at = moment
    WHERE j.id = job_id;
    IF outcome = 'pending' THEN
        PERFORM pg_notify(
            CASE WHEN delay > 0 THEN 'queuety_later' ELSE 'queuety_work' END, job.queue);
    END IF;
    RETURN outcome;
END $$;

-- [{id, lease, cause, message, detail, delay, bury, shared}]
CREATE OR REPLACE FUNCTION queuety_store_failures(failures jsonb) RETURNS SETOF uuid
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT f.lease FROM jsonb_to_recordset(failures) AS f (
        id bigint, lease uuid, cause text, message text, detail text, delay float8, bury boolean,
        shared boolean
    )
    WHERE queuety_end_attempt(
        f.id, f.lease, f.cause, f.cause NOT IN ('handoff', 'retry_later'), f.message, f.detail,
        f.delay, f.bury IS TRUE, f.shared IS TRUE
    ) IS NOT NULL;
END $$;
