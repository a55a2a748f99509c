-- How people find jobs. A filter is {statuses, queue, handler, error, older_than}, each optional.

-- PostgreSQL inlines it, and in a custom plan drops the conditions that the filter leaves out.
CREATE OR REPLACE FUNCTION queuety_matches(
    filter jsonb, status text, queue text, handler text, error text, since timestamptz
) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT (filter -> 'queue' IS NULL OR queue = filter ->> 'queue')
        AND (filter -> 'handler' IS NULL OR handler = filter ->> 'handler')
        AND (filter -> 'statuses' IS NULL OR filter -> 'statuses' ? status)
        AND (filter -> 'error' IS NULL OR strpos(lower(error), lower(filter ->> 'error')) > 0)
        AND (filter -> 'older_than' IS NULL
            OR since < now() - make_interval(secs => (filter ->> 'older_than')::float8))
$$;

-- {filter, before, limit} -> {ids, next}, newest first. No index serves every filter, since each
-- would slow every job. So a search stops after 50 ms, and `next` is where it can go on.
CREATE OR REPLACE FUNCTION queuety_find(request jsonb) RETURNS json LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    stride CONSTANT integer := 10000;
    deadline timestamptz := clock_timestamp() + interval '50 ms';
    filter jsonb := request -> 'filter';
    statuses text[] := ARRAY(SELECT jsonb_array_elements_text(filter -> 'statuses'));
    wanted integer := request -> 'limit';
    before bigint := coalesce((request ->> 'before')::bigint, 9223372036854775807);
    ids bigint[] := '{}';
    candidates bigint := stride;
    searched boolean := false;
BEGIN
    -- A status that few jobs have is found through its partial index, however old they are.
    IF statuses <> '{}' THEN
        SELECT count(*), array_agg(id ORDER BY id DESC) FILTER (WHERE id < before AND matches)
        INTO candidates, ids FROM (
            SELECT id, queuety_matches(
                filter, status, queue, handler, error_message, coalesce(finished_at, created_at)
            ) AS matches
            FROM queuety_by_status(statuses) LIMIT stride
        ) AS few;
        ids := CASE WHEN candidates < stride THEN coalesce(ids[:wanted + 1], '{}') ELSE '{}' END;
    END IF;

    WHILE candidates = stride AND cardinality(ids) <= wanted LOOP
        IF clock_timestamp() > deadline AND searched THEN
            RETURN json_build_object('ids', ids, 'next', before);
        END IF;
        SELECT count(*), ids || array_agg(id ORDER BY id DESC) FILTER (WHERE matches), min(id), true
        INTO candidates, ids, before, searched FROM (
            SELECT id, queuety_matches(
                filter, status, queue, handler, error_message, coalesce(finished_at, created_at)
            ) AS matches
            FROM queuety_jobs WHERE id < before ORDER BY id DESC LIMIT stride
        ) AS newest;
    END LOOP;
    RETURN json_build_object(
        'ids', ids[:wanted], 'next', CASE WHEN cardinality(ids) > wanted THEN ids[wanted] END);
END $$;

-- [id, ...] -> the public columns of those jobs in that order, as far as about 16 MiB go.
CREATE OR REPLACE FUNCTION queuety_rows(request jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    target bigint;
    job json;
    jobs json[] := '{}';
    bytes bigint := 0;
    taken integer := 0;
BEGIN
    FOR target IN SELECT jsonb_array_elements_text(request) LOOP
        EXIT WHEN bytes > 16777216;
        taken := taken + 1;
        SELECT to_json(public) INTO job FROM (
            SELECT id, queue, handler, payload, status, priority, attempts, max_attempts,
                available_at, reserved_at, heartbeat_data, result, error_message, workflow_id
            FROM queuety_jobs WHERE id = target
        ) AS public;
        CONTINUE WHEN NOT FOUND;
        jobs := jobs || job;
        bytes := bytes + pg_column_size(job);
    END LOOP;
    RETURN json_build_object('rows', jobs, 'taken', taken);
END $$;

-- {filter, limit} -> {ids, total} of the running jobs: first those that are halfway to stale,
-- then the oldest.
CREATE OR REPLACE FUNCTION queuety_running(request jsonb) RETURNS json LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN (
        SELECT json_build_object('total', count(*), 'ids', coalesce((array_agg(id ORDER BY
            reserved_at + make_interval(secs => stale_timeout / 2) > now(), started_at, id
        ))[:(request ->> 'limit')::integer], '{}'))
        FROM queuety_jobs
        WHERE status = 'processing' AND queuety_matches(
            request -> 'filter', status, queue, handler, error_message, created_at)
    );
END $$;

-- {status, before, limit} or {id} -> workflows, newest first
CREATE OR REPLACE FUNCTION queuety_list_workflows(request jsonb) RETURNS json
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT flow FROM (
            SELECT id, name, status, step, earlier_jobs || job_id AS job_ids, error_message,
                jsonb_path_query_array(steps, '$[*].handler') AS steps,
                queuety_age(created_at) AS age,
                CASE WHEN request ? 'id'
                    THEN queuety_abridge(state, (request -> 'whole')::boolean) END AS state
            FROM queuety_workflows
            WHERE (NOT request ? 'id' OR id = (request ->> 'id')::bigint)
                AND (request ->> 'status' IS NULL OR status = request ->> 'status')
                AND (request ->> 'before' IS NULL OR id < (request ->> 'before')::bigint)
            ORDER BY id DESC LIMIT (request ->> 'limit')::integer
        ) AS flow
    ));
END $$;
