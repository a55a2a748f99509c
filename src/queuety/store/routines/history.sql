-- How far along a job is, and why it ran again.

-- Seconds since a moment, on the database's clock.
CREATE OR REPLACE FUNCTION queuety_age(moment timestamptz) RETURNS float8 LANGUAGE sql AS $$
    SELECT round(extract(epoch FROM clock_timestamp() - moment), 3)::float8
$$;

-- Unless it is wanted whole, a large value gives way to a note, and is never even read.
CREATE OR REPLACE FUNCTION queuety_abridge(value jsonb, whole boolean) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN NOT whole AND pg_column_size(value) > 8192
        THEN '{"...": "too large to show here"}' ELSE value END
$$;

-- The same for progress, which keeps the keys that a bar needs.
CREATE OR REPLACE FUNCTION queuety_abridge_progress(progress jsonb, whole boolean) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN queuety_abridge(progress, whole) || (
        SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(progress)
        WHERE key IN ('processed', 'total', 'percent', 'streaming_chunks')
            AND jsonb_typeof(value) = 'number'
    );
END $$;

-- [id, ...] -> where each of those jobs stands, in that order
CREATE OR REPLACE FUNCTION queuety_summaries(request jsonb) RETURNS json LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT summary FROM jsonb_array_elements_text(request) WITH ORDINALITY AS wanted (id, place)
        CROSS JOIN LATERAL (
            SELECT j.id, j.queue, j.handler, j.status, j.attempts, j.max_attempts, j.workflow_id,
                j.stale_timeout, j.chunk_count, j.started_at, last.cause AS last_cause,
                left(j.error_message, 300) AS error_message,
                queuety_abridge_progress(j.heartbeat_data, false) AS heartbeat_data,
                CASE WHEN j.status = 'processing' AND j.restarted_by IS DISTINCT FROM j.lease
                    THEN queuety_abridge_progress(last.heartbeat_data, false) END AS resumed_from,
                CASE WHEN j.status IN ('processing', 'completed')
                    THEN (SELECT pod FROM queuety_sidecars WHERE id = j.sidecar_id)
                    ELSE last.pod END AS pod,
                queuety_age(j.created_at) AS age,
                queuety_age(j.available_at) AS available_age,
                queuety_age(j.started_at) AS start_age,
                queuety_age(j.reserved_at) AS beat_age,
                queuety_age(j.progress_at) AS progress_age,
                queuety_age(j.finished_at) AS finish_age
            FROM queuety_jobs AS j LEFT JOIN LATERAL (
                SELECT cause, pod, heartbeat_data FROM queuety_job_events
                WHERE job_id = j.id ORDER BY id DESC LIMIT 1
            ) AS last ON true
            WHERE j.id = wanted.id::bigint OFFSET 0
        ) AS summary
        ORDER BY place
    ));
END $$;

-- The job's last `most` attempts that did not complete, oldest first.
CREATE OR REPLACE FUNCTION queuety_ended_attempts(job bigint, most integer, whole boolean)
RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT attempt FROM (
            SELECT row_number() OVER (ORDER BY id) AS number, cause, charged, pod, detail,
                queuety_abridge_progress(heartbeat_data, whole) AS heartbeat_data,
                started_at, ended_at
            FROM queuety_job_events WHERE job_id = job ORDER BY id DESC LIMIT most
        ) AS attempt ORDER BY number
    ));
END $$;

-- id -> the job's attempts that did not complete, oldest first
CREATE OR REPLACE FUNCTION queuety_events(request jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN queuety_ended_attempts(request::bigint, NULL, true);
END $$;

-- {id, whole} -> all about a job, or NULL.
CREATE OR REPLACE FUNCTION queuety_story(request jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    whole boolean := request -> 'whole';
BEGIN
    RETURN (
        SELECT queuety_summaries(jsonb_build_array(id))::jsonb -> 0 || jsonb_build_object(
            'priority', priority, 'unique_key', unique_key, 'timeout', timeout,
            'created_at', created_at, 'available_at', available_at, 'reserved_at', reserved_at,
            'finished_at', finished_at, 'error_message', error_message,
            'stack', inspection -> 'stack',
            'payload', queuety_abridge(payload, whole),
            'result', queuety_abridge(result, whole),
            'heartbeat_data', queuety_abridge_progress(heartbeat_data, whole),
            'ended_attempts', queuety_ended_attempts(id, CASE WHEN NOT whole THEN 25 END, whole))
        FROM queuety_jobs WHERE id = (request ->> 'id')::bigint
    );
END $$;
