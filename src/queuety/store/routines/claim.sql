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

-- Leases up to `wanted` of a queue's first `horizon` jobs, and prints them as JSON objects, apart
-- from their payloads.
--
-- `lanes` are the worker's handlers with their settings. Each is a range of the ready index, so
-- jobs for other handlers cost nothing. Candidates are read without locks, and only those that are
-- taken get one. Suspects and heavy jobs are `special`: a call takes either them or the others.
CREATE OR REPLACE FUNCTION queuety_lease(
    sidecar uuid, worker_name text, queue_name text, lanes jsonb, horizon integer, wanted integer,
    take_special boolean, suspect_allowed boolean,
    OUT jobs text, OUT addresses tid[], OUT payload_bytes bigint, OUT taken integer,
    OUT took_suspect boolean, OUT seen integer, OUT saw_special boolean
) LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    WITH candidates AS MATERIALIZED (
        SELECT head.address, head.special, lane.*
        FROM jsonb_to_recordset(lanes) AS lane (
            handler text, max_attempts integer, stale_timeout float8, timeout float8, backoff float8
        )
        CROSS JOIN LATERAL (
            SELECT ctid AS address, id, priority,
                suspect OR heavy_bytes IS NOT NULL
                    OR coalesce(pg_column_size(heartbeat_data), 0) > 2000 AS special
            FROM queuety_jobs
            WHERE queue = queue_name AND handler = lane.handler
                AND status = 'pending' AND available_at <= checked_at
                AND (suspect_allowed OR NOT suspect)
            ORDER BY priority DESC, id LIMIT horizon
        ) AS head
        WHERE NOT EXISTS (SELECT FROM queuety_paused_queues WHERE queue = queue_name)
        ORDER BY head.priority DESC, head.id LIMIT horizon
    ), leased AS (
        UPDATE queuety_jobs AS job SET
            status = 'processing', lease = gen_random_uuid(), sidecar_id = sidecar,
            worker = worker_name, attempts = job.attempts + 1,
            reserved_at = moment, started_at = moment,
            inherits_max_attempts = job.inherits_max_attempts OR job.max_attempts IS NULL,
            max_attempts = CASE WHEN job.inherits_max_attempts OR job.max_attempts IS NULL
                THEN chosen.max_attempts ELSE job.max_attempts END,
            stale_timeout = coalesce((job.options -> 'stale_timeout')::float8, chosen.stale_timeout),
            timeout = coalesce((job.options -> 'timeout')::float8, chosen.timeout),
            backoff = coalesce((job.options -> 'backoff')::float8, chosen.backoff)
        FROM (
            SELECT candidates.* FROM candidates CROSS JOIN LATERAL (
                -- "Pending" is spelled without `status`, so that no plan prefers a partial index.
                SELECT FROM queuety_jobs
                WHERE ctid = candidates.address AND lease IS NULL AND finished_at IS NULL
                FOR NO KEY UPDATE SKIP LOCKED
            ) AS locked
            WHERE candidates.special = take_special LIMIT wanted
        ) AS chosen
        WHERE job.ctid = chosen.address
        -- concat() passes over NULL, so what is NULL is left out. It is twice as fast as to_json().
        RETURNING job.ctid AS address, job.suspect, concat(
            '{"id":', job.id, ',"lease":"', job.lease, '","handler":', to_json(job.handler),
            ',"attempt":', job.attempts, ',"stale_timeout":', job.stale_timeout,
            ',"chunk_count":', job.chunk_count,
            ',"progress":', coalesce(job.heartbeat_data::text, 'null'),
            ',"timeout":' || job.timeout::text, ',"workflow_id":' || job.workflow_id::text,
            ',"trace":' || (job.options ->> 'trace'),
            CASE WHEN job.suspect THEN ',"suspect":true}' ELSE '}' END
        ) AS printed, coalesce(job.heavy_bytes, CASE WHEN pg_column_compression(job.payload) IS NULL
            THEN pg_column_size(job.payload) ELSE 65536 END) AS bytes
    )
    SELECT * INTO jobs, addresses, payload_bytes, taken, took_suspect, seen, saw_special FROM (
        SELECT string_agg(printed, ','), array_agg(address), sum(bytes), count(*), bool_or(suspect)
        FROM leased
    ) AS result, (SELECT count(*), bool_or(special) FROM candidates) AS survey;
END $$;

-- Fills the free slots of a pod's workers, with queues in order of preference:
-- {offers: [{worker, count, queues, lanes or defaults}], suspect_allowed, promote}.
CREATE OR REPLACE FUNCTION queuety_claim(
    sidecar uuid, request jsonb, OUT reply text, OUT addresses tid[]
) LANGUAGE plpgsql AS $$
DECLARE
    suspect_allowed boolean := request -> 'suspect_allowed';
    room integer := 16777216;  -- for the reply, which the sidecar holds in memory
    batches text;
    again_at timestamptz;
    offer jsonb;
    queue_name text;
    lanes jsonb;
    wanted integer;
    horizon integer;
    special boolean;
    specials_held boolean;
    batch record;
BEGIN
    FOR o IN 0 .. jsonb_array_length(request -> 'offers') - 1 LOOP
        offer := request -> 'offers' -> o;
        wanted := offer -> 'count';
        FOR q IN 0 .. jsonb_array_length(offer -> 'queues') - 1 LOOP
            queue_name := offer -> 'queues' ->> q;
            IF request ? 'promote' THEN
                again_at := least(again_at, queuety_promote(queue_name));
            END IF;
            lanes := offer -> 'lanes';
            IF lanes IS NULL THEN
                lanes := to_jsonb(ARRAY(
                    SELECT (offer -> 'defaults') || jsonb_build_object('handler', name)
                    FROM unnest(queuety_ready_handlers(queue_name)) AS name
                ));
            END IF;

            horizon := least(wanted, 500);
            special := false;
            specials_held := false;
            WHILE wanted > 0 AND room > 0 LOOP
                batch := queuety_lease(
                    sidecar, offer ->> 'worker', queue_name, lanes, horizon,
                    CASE WHEN special THEN 1 ELSE least(wanted, 500) END, special, suspect_allowed);
                IF batch.taken > 0 THEN
                    batches := concat(
                        batches || ',', '{"worker":', offer -> 'worker',
                        ',"queue":', offer -> 'queues' -> q, ',"jobs":[', batch.jobs, ']}');
                    addresses := addresses || batch.addresses;
                    wanted := wanted - batch.taken;
                    room := room - octet_length(batch.jobs) - batch.payload_bytes;
                    suspect_allowed := suspect_allowed AND NOT batch.took_suspect;
                END IF;
                -- The ordinary jobs, then the special ones singly, then past those of rivals.
                IF special THEN
                    special := batch.taken > 0 AND NOT batch.took_suspect;
                    specials_held := batch.taken = 0;
                ELSIF batch.saw_special AND NOT specials_held THEN
                    special := true;
                ELSE
                    EXIT WHEN batch.seen < horizon AND batch.taken < 500;
                    horizon := horizon * 4 + 8;
                    specials_held := false;
                END IF;
            END LOOP;
        END LOOP;
    END LOOP;
    IF room <= 0 THEN
        again_at := clock_timestamp();
    END IF;
    reply := concat(
        '{"batches":[', batches, ']',
        ',"again_in":' || extract(epoch FROM again_at - clock_timestamp())::text, '}');
END $$;
