-- How clients read jobs, workflows and streams.

-- id -> the job or workflow, or NULL
CREATE OR REPLACE FUNCTION queuety_record(target bigint) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT to_json(job) FROM (
            SELECT 'job' AS kind, id, queue, handler, payload, status, priority, attempts,
                max_attempts, available_at, reserved_at, heartbeat_data, result, error_message,
                workflow_id
            FROM queuety_jobs WHERE id = target
        ) AS job
    ), (
        SELECT to_json(flow) FROM (
            SELECT 'workflow' AS kind, id, name, status, state, step, job_id, error_message,
                jsonb_path_query_array(steps, '$[*].handler') AS steps
            FROM queuety_workflows WHERE id = target
        ) AS flow
    ));
END $$;

CREATE OR REPLACE FUNCTION queuety_read(request jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(queuety_record(request::bigint), 'null');
END $$;

-- The job whose chunks an id stands for: itself, or a workflow's last step once that is queued.
CREATE OR REPLACE FUNCTION queuety_streamer(target bigint) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT job_id FROM queuety_workflows
        WHERE id = target AND step + 1 = jsonb_array_length(steps)
    ), target);
END $$;

-- {id, start, generation} -> about 1 MiB of chunks from `start` on, and once none are left, the
-- outcome. If the stream is past `generation`, the page begins at 0. No `start`: the outcome alone.
CREATE OR REPLACE FUNCTION queuety_page(request jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    target bigint := request ->> 'id';
    streamer bigint := queuety_streamer(target);
    start integer := request ->> 'start';
    source record;
    chunks text[] := '{}';
BEGIN
    SELECT generation, chunk_count, finished_at, watched INTO source
    FROM queuety_jobs WHERE id = streamer;
    IF NOT FOUND THEN
        SELECT 0 AS generation, 0 AS chunk_count, finished_at, true AS watched INTO source
        FROM queuety_workflows WHERE id = target;
    END IF;
    IF NOT FOUND THEN
        RETURN 'null';
    END IF;

    IF start IS NOT NULL AND source.generation <> (request ->> 'generation')::integer THEN
        start := 0;
    END IF;
    IF start < source.chunk_count THEN
        chunks := ARRAY(
            SELECT content FROM (
                SELECT content, sum(octet_length(content))
                    OVER (ORDER BY chunk_index ROWS UNBOUNDED PRECEDING) AS total
                FROM queuety_chunks
                WHERE job_id = streamer
                    AND chunk_index >= start AND chunk_index < start + 5000::bigint
            ) AS page
            WHERE total - octet_length(content) < 1048576
        );
    END IF;
    RETURN json_build_object(
        'generation', source.generation, 'start', start, 'chunks', chunks,
        'watched', source.watched, 'outcome', CASE
            WHEN source.finished_at IS NOT NULL
                AND (start IS NULL OR start + cardinality(chunks) >= source.chunk_count)
            THEN queuety_record(target) END);
END $$;

-- [cursor, ...] -> [page, ...], and from now on these jobs notify of their changes.
CREATE OR REPLACE FUNCTION queuety_watch(request jsonb) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    queue_name text;
BEGIN
    -- The mark is only a hint, and the rows are free sooner if its commit waits for no disk.
    SET LOCAL synchronous_commit = off;
    FOR queue_name IN
        UPDATE queuety_jobs SET watched = true WHERE ctid = ANY (ARRAY(
            SELECT job.ctid FROM jsonb_array_elements(request) AS cursor CROSS JOIN LATERAL (
                SELECT ctid FROM queuety_jobs
                WHERE id = queuety_streamer((cursor ->> 'id')::bigint)
                    AND NOT watched AND finished_at IS NULL
                FOR NO KEY UPDATE SKIP LOCKED
            ) AS job
        ))
        RETURNING CASE WHEN status = 'pending' THEN queue END
    LOOP
        IF queue_name IS NOT NULL THEN  -- a claim may have passed over the row that we hold
            PERFORM pg_notify('queuety_later', queue_name);
        END IF;
    END LOOP;
    RETURN to_json(ARRAY(SELECT queuety_page(cursor) FROM jsonb_array_elements(request) AS cursor));
END $$;

-- Only for watched jobs, because commits that notify wait for each other server-wide.
CREATE OR REPLACE FUNCTION queuety_announce_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('queuety_change', id::text)
    FROM unnest(ARRAY[NEW.id, NEW.workflow_id]) AS id WHERE id IS NOT NULL;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER queuety_announce_change
AFTER UPDATE OF finished_at, chunk_count ON queuety_jobs
FOR EACH ROW WHEN (NEW.watched) EXECUTE FUNCTION queuety_announce_change();
