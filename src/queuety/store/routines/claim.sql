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

-- How a queue's first `horizon` jobs fall to a worker's handlers, and how many there are. The
-- shares are [{handler, priority, count}], in order. Each handler is a range of the ready index, so
-- jobs for other handlers cost nothing.
CREATE OR REPLACE FUNCTION queuety_shares(
    queue_name text, lanes jsonb, horizon integer, suspect_allowed boolean,
    OUT shares jsonb, OUT seen integer
) LANGUAGE plpgsql AS $$
BEGIN
    SELECT jsonb_agg(share), coalesce(sum(count), 0) INTO shares, seen FROM (
        SELECT handler, priority, count(*) FROM (
            SELECT lane.handler, head.* FROM jsonb_to_recordset(lanes) AS lane (handler text)
            CROSS JOIN LATERAL (
                SELECT priority, id FROM queuety_jobs
                WHERE queue = queue_name AND handler = lane.handler
                    AND status = 'pending' AND available_at <= checked_at
                    AND (suspect_allowed OR NOT suspect)
                ORDER BY priority DESC, id LIMIT horizon
            ) AS head
            ORDER BY priority DESC, id LIMIT horizon
        ) AS first
        GROUP BY handler, priority ORDER BY priority DESC, min(id)
    ) AS share;
END $$;

-- Locks up to `wanted` jobs of those shares, past any that rivals hold. A share may name just its
-- handler. `bytes` is about what their values take in the reply, and errs high for compressed ones.
CREATE OR REPLACE FUNCTION queuety_lock_ready(
    queue_name text, shares jsonb, wanted integer, suspect_allowed boolean,
    OUT addresses tid[], OUT jobs integer, OUT suspects integer, OUT bytes bigint
) LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(address), count(*), count(*) FILTER (WHERE suspect), coalesce(sum(size), 0)
    INTO addresses, jobs, suspects, bytes FROM (
        SELECT free.*
        FROM jsonb_to_recordset(shares) AS share (handler text, priority integer, count integer)
        CROSS JOIN LATERAL (
            SELECT ctid AS address, suspect, coalesce(
                heavy_bytes,
                CASE WHEN pg_column_compression(payload) IS NOT NULL THEN 65536 END,
                pg_column_size(payload)
            ) + coalesce(
                CASE WHEN pg_column_compression(heartbeat_data) IS NOT NULL THEN 1048576 END,
                pg_column_size(heartbeat_data), 0
            ) AS size
            FROM queuety_jobs
            WHERE queue = queue_name AND handler = share.handler
                AND priority <= coalesce(share.priority, 2147483647)
                AND priority >= coalesce(share.priority, -2147483648)
                AND status = 'pending' AND available_at <= checked_at
                AND (suspect_allowed OR NOT suspect)
            ORDER BY priority DESC, id LIMIT share.count FOR NO KEY UPDATE SKIP LOCKED
        ) AS free
        LIMIT wanted
    ) AS locked;
END $$;

-- Fills the free slots of a pod's workers, with queues in order of preference:
-- {offers: [{worker, count, queues, lanes or defaults}], suspect_allowed}. `lanes` are a worker's
-- handlers with their settings. A payload has a column to itself, so that nothing copies it.
CREATE OR REPLACE FUNCTION queuety_claim(sidecar uuid, request jsonb)
RETURNS TABLE (claimed text, payload jsonb) LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    suspect_allowed boolean := request -> 'suspect_allowed';
    room bigint := 16777216;  -- for the reply, which the sidecar holds in memory
    offer jsonb;
    worker_name text;
    queue_name text;
    opening text;
    lanes jsonb;
    shares jsonb;
    wanted integer;
    at_once integer;
    horizon integer;
    seen integer;
    locked record;
BEGIN
    FOR o IN 0 .. jsonb_array_length(request -> 'offers') - 1 LOOP
        offer := request -> 'offers' -> o;
        worker_name := offer ->> 'worker';
        wanted := offer -> 'count';
        FOR q IN 0 .. jsonb_array_length(offer -> 'queues') - 1 LOOP
            queue_name := offer -> 'queues' ->> q;
            CONTINUE WHEN EXISTS (SELECT FROM queuety_paused_queues WHERE queue = queue_name);
            opening := concat('{"worker":', offer -> 'worker', ',"queue":', offer -> 'queues' -> q);
            lanes := offer -> 'lanes';
            IF lanes IS NULL THEN
                lanes := to_jsonb(ARRAY(
                    SELECT (offer -> 'defaults') || jsonb_build_object('handler', name)
                    FROM unnest(queuety_ready_handlers(queue_name)) AS name
                ));
            END IF;

            at_once := wanted;
            horizon := wanted;
            WHILE wanted > 0 AND room > 0 LOOP
                IF jsonb_array_length(lanes) = 1 THEN  -- there is nothing to share out
                    shares := lanes;
                    seen := 0;
                ELSE
                    SELECT * INTO shares, seen
                    FROM queuety_shares(queue_name, lanes, horizon, suspect_allowed);
                    EXIT WHEN seen = 0;
                END IF;
                locked := queuety_lock_ready(queue_name, shares, at_once, suspect_allowed);
                IF locked.jobs > 1 AND (locked.suspects > 1 OR locked.bytes > room) THEN
                    at_once := locked.jobs / 2;
                    -- The others stay locked until the commit, so rivals must look again.
                    PERFORM pg_notify('queuety_work', queue_name);
                    CONTINUE;
                END IF;

                IF locked.jobs > 0 THEN
                    RETURN QUERY UPDATE queuety_jobs AS j SET
                        status = 'processing', lease = gen_random_uuid(), sidecar_id = sidecar,
                        worker = worker_name, attempts = j.attempts + 1,
                        reserved_at = moment, started_at = moment,
                        inherits_max_attempts = j.inherits_max_attempts OR j.max_attempts IS NULL,
                        max_attempts = CASE WHEN j.inherits_max_attempts OR j.max_attempts IS NULL
                            THEN lane.max_attempts ELSE j.max_attempts END,
                        stale_timeout = coalesce(
                            (j.options -> 'stale_timeout')::float8, lane.stale_timeout),
                        timeout = coalesce((j.options -> 'timeout')::float8, lane.timeout),
                        backoff = coalesce((j.options -> 'backoff')::float8, lane.backoff)
                    FROM jsonb_to_recordset(lanes) AS lane (
                        handler text, max_attempts integer, stale_timeout float8, timeout float8,
                        backoff float8
                    )
                    WHERE j.ctid = ANY (locked.addresses) AND lane.handler = j.handler
                    -- concat() leaves out what is NULL, and is twice as fast as to_json().
                    RETURNING concat(
                        opening, ',"id":', j.id, ',"lease":"', j.lease,
                        '","handler":', to_json(j.handler), ',"attempt":', j.attempts,
                        ',"stale_timeout":', j.stale_timeout, ',"timeout":' || j.timeout::text,
                        ',"priority":' || nullif(j.priority, 0)::text,
                        ',"chunk_count":' || nullif(j.chunk_count, 0)::text,
                        ',"progress":' || j.heartbeat_data::text,
                        ',"workflow_id":' || j.workflow_id::text,
                        ',"trace":' || (j.options ->> 'trace'),
                        CASE WHEN j.suspect THEN ',"suspect":true}' ELSE '}' END
                    ), j.payload;
                END IF;
                wanted := wanted - locked.jobs;
                room := room - locked.bytes;
                suspect_allowed := suspect_allowed AND locked.suspects = 0;
                IF locked.jobs < at_once THEN  -- the queue has run dry, or rivals hold its head
                    EXIT WHEN seen < horizon;
                    horizon := horizon * 4;
                END IF;
                at_once := wanted;
            END LOOP;
        END LOOP;
    END LOOP;
END $$;
