-- How pending jobs become attempts.

-- Moves a queue's due jobs into the ready index. Returns when its next delayed job falls due.
CREATE OR REPLACE FUNCTION queuety_promote(queue_name text) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    due timestamptz;
BEGIN
    SELECT available_at INTO due FROM queuety_jobs
    WHERE queue = queue_name AND status = 'pending' AND available_at > checked_at
    ORDER BY available_at LIMIT 1;
    IF due <= moment THEN
        UPDATE queuety_jobs SET checked_at = moment WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM queuety_jobs
            WHERE queue = queue_name AND status = 'pending' AND available_at > checked_at
                AND available_at <= moment
            ORDER BY available_at LIMIT 2000 FOR NO KEY UPDATE SKIP LOCKED
        ));
        IF FOUND THEN
            PERFORM pg_notify('queuety_work', queue_name);
        END IF;
    END IF;
    RETURN due;
END $$;

-- The handlers that a queue has ready jobs for, at one index probe each.
CREATE OR REPLACE FUNCTION queuety_ready_handlers(queue_name text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    names text[] := '{}';
    name text := '';
BEGIN
    LOOP
        SELECT handler INTO name FROM queuety_jobs
        WHERE queue = queue_name AND handler > name
            AND status = 'pending' AND available_at <= checked_at
        ORDER BY handler LIMIT 1;
        EXIT WHEN NOT FOUND;
        names := names || name;
    END LOOP;
    RETURN names;
END $$;

-- Leases the first `wanted` candidates that are still free, up to about `room` bytes.
CREATE OR REPLACE FUNCTION queuety_lease(
    sidecar uuid, offer jsonb, candidates bigint[], wanted integer, room bigint,
    OUT jobs json, OUT taken integer, OUT bytes bigint
) LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    worker_name text := offer ->> 'worker';
    handlers jsonb := offer -> 'handlers';
    defaults jsonb := offer -> 'defaults';
BEGIN
    WITH locked AS MATERIALIZED (
        SELECT job.* FROM unnest(candidates) AS candidate CROSS JOIN LATERAL (
            -- "Pending" is spelled without `status`, so that no plan prefers a partial index.
            SELECT ctid AS address,
                greatest(payload_bytes, pg_column_size(payload))
                    + coalesce(pg_column_size(heartbeat_data), 0) AS size,
                coalesce(handlers -> handler, defaults) AS settings
            FROM queuety_jobs
            WHERE id = candidate AND lease IS NULL AND finished_at IS NULL
                AND available_at <= moment
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS job
        LIMIT wanted
    ), leased AS (
        UPDATE queuety_jobs AS job SET
            status = 'processing', lease = gen_random_uuid(), sidecar_id = sidecar,
            worker = worker_name, attempts = job.attempts + 1,
            reserved_at = moment, started_at = moment,
            inherits_max_attempts = job.inherits_max_attempts OR job.max_attempts IS NULL,
            max_attempts = CASE WHEN job.inherits_max_attempts OR job.max_attempts IS NULL
                THEN (settings -> 'max_attempts')::integer ELSE job.max_attempts END,
            stale_timeout =
                coalesce(job.options -> 'stale_timeout', settings -> 'stale_timeout')::float8,
            timeout = coalesce(job.options -> 'timeout', settings -> 'timeout')::float8,
            backoff = coalesce(job.options -> 'backoff', settings -> 'backoff')::float8
        FROM (SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) AS total FROM locked) AS chosen
        WHERE job.ctid = chosen.address AND chosen.total - chosen.size < room
        RETURNING job.id, job.lease, job.queue, job.handler, job.payload, job.attempts AS attempt,
            job.heartbeat_data AS progress, job.chunk_count, job.workflow_id, job.stale_timeout,
            job.timeout, job.suspect, job.options -> 'trace' AS trace, chosen.size
    )
    SELECT json_agg(leased), count(*), coalesce(sum(size), 0) INTO jobs, taken, bytes FROM leased;
END $$;

-- Fills the free slots of a pod's workers: {offers: [{worker, count, queues, handlers, defaults}],
-- suspect_allowed}. Queues go in order of preference, jobs by priority and then by age.
CREATE OR REPLACE FUNCTION queuety_claim(sidecar uuid, request jsonb) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    suspect_allowed boolean := request -> 'suspect_allowed';
    room bigint := 16777216;
    batches json[] := '{}';
    next_due timestamptz;
    offer jsonb;
    queue_name text;
    handler_names text[];
    wanted integer;
    horizon integer;
    seen integer;
    plain bigint[];
    suspects bigint[];
    batch record;
BEGIN
    FOR offer IN SELECT jsonb_array_elements(request -> 'offers') LOOP
        wanted := offer -> 'count';
        FOR queue_name IN
            SELECT name FROM jsonb_array_elements_text(offer -> 'queues') AS name
            WHERE name <> ALL (ARRAY(SELECT queue FROM queuety_paused_queues))
        LOOP
            EXIT WHEN wanted = 0;
            next_due := least(next_due, queuety_promote(queue_name));
            IF offer ? 'handlers' THEN
                handler_names := ARRAY(SELECT jsonb_object_keys(offer -> 'handlers'));
            ELSE
                handler_names := queuety_ready_handlers(queue_name);
            END IF;

            -- Each handler is a range of the index, so jobs for other handlers cost nothing.
            -- Candidates are read without locks; the horizon grows past those that rivals hold.
            horizon := wanted;
            WHILE wanted > 0 AND room > 0 LOOP
                SELECT count(*), array_agg(id) FILTER (WHERE NOT suspect),
                    array_agg(id) FILTER (WHERE suspect)
                INTO seen, plain, suspects
                FROM (
                    SELECT head.id, head.suspect
                    FROM unnest(handler_names) AS name CROSS JOIN LATERAL (
                        SELECT id, priority, suspect FROM queuety_jobs
                        WHERE queue = queue_name AND handler = name
                            AND status = 'pending' AND available_at <= checked_at
                            AND (suspect_allowed OR NOT suspect)
                        ORDER BY priority DESC, id LIMIT horizon
                    ) AS head
                    ORDER BY head.priority DESC, head.id LIMIT horizon
                ) AS candidates;

                IF suspects IS NOT NULL THEN
                    batch := queuety_lease(sidecar, offer, suspects, 1, room);
                    suspect_allowed := batch.taken = 0;
                    batches := batches
                        || json_build_object('worker', offer -> 'worker', 'jobs', batch.jobs);
                    wanted := wanted - batch.taken;
                    room := room - batch.bytes;
                END IF;
                IF plain IS NOT NULL THEN
                    batch := queuety_lease(sidecar, offer, plain, wanted, room);
                    batches := batches
                        || json_build_object('worker', offer -> 'worker', 'jobs', batch.jobs);
                    wanted := wanted - batch.taken;
                    room := room - batch.bytes;
                END IF;
                EXIT WHEN seen < horizon;
                horizon := horizon * 2 + 8;
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN json_build_object('batches', batches, 'again_in', CASE
        WHEN room <= 0 THEN 0 ELSE extract(epoch FROM next_due - clock_timestamp()) END);
END $$;
