-- What an operator asks about the pods that it runs. A fleet is the pods of one QueuetyWorker:
-- {revision, queues, most}.

-- {cluster, fleets}: how many jobs each fleet could claim now, up to `most`, and what the
-- cluster's pods are doing. It runs twice a second, so it never reads a whole backlog.
CREATE OR REPLACE FUNCTION queuety_survey(request jsonb) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = '2s' AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    paused text[] := ARRAY(SELECT queue FROM queuety_paused_queues);
    fleet record;
    queue_name text;
    handler_names text[];
    found_due bigint;
    due bigint[] := '{}';
BEGIN
    FOR fleet IN
        SELECT * FROM jsonb_to_recordset(request -> 'fleets')
            AS f (revision text, queues text[], most bigint)
    LOOP
        -- Until a revision has announced its handlers, any job may be one of its own.
        SELECT handlers INTO handler_names FROM queuety_revisions WHERE revision = fleet.revision;
        found_due := 0;
        FOREACH queue_name IN ARRAY fleet.queues LOOP
            CONTINUE WHEN queue_name = ANY (paused);
            -- With no pod, nobody else notices that a delayed job has fallen due.
            PERFORM queuety_promote(queue_name);
            SELECT found_due + count(*) INTO found_due FROM (
                SELECT
                FROM unnest(coalesce(handler_names, queuety_ready_handlers(queue_name))) AS name
                CROSS JOIN LATERAL (
                    SELECT FROM queuety_jobs
                    WHERE queue = queue_name AND handler = name
                        AND status = 'pending' AND available_at <= checked_at
                    ORDER BY priority DESC, id LIMIT fleet.most
                ) AS ready
                LIMIT fleet.most - found_due
            ) AS claimable;
        END LOOP;
        due := due || found_due;
    END LOOP;

    RETURN json_build_object('due', due, 'pods', (
        SELECT coalesce(json_object_agg(pod_uid, json_build_object(
            'running', running, 'longest', coalesce(extract(epoch FROM moment - oldest), 0)
        )), '{}')
        FROM (
            SELECT s.pod_uid, count(work.started_at) AS running, min(work.started_at) AS oldest
            FROM (
                SELECT sidecar_id, started_at FROM queuety_jobs WHERE status = 'processing'
                UNION ALL
                -- Short jobs can start and end between two surveys.
                SELECT DISTINCT sidecar_id, NULL::timestamptz FROM queuety_jobs
                WHERE status = ANY ('{completed,buried}') AND finished_at > moment - interval '1 s'
            ) AS work
            JOIN queuety_sidecars AS s ON s.id = work.sidecar_id
            WHERE s.cluster = request ->> 'cluster' AND s.pod_uid IS NOT NULL
            GROUP BY s.pod_uid
        ) AS pods
    ));
END $$;

-- {fleets}: exact counts for each of their queues. It also marks their revisions as deployed.
CREATE OR REPLACE FUNCTION queuety_census(request jsonb) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_custom_plan SET jit = off SET lock_timeout = '2s' AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    queue_names text[] := ARRAY(
        SELECT DISTINCT jsonb_array_elements_text(f -> 'queues')
        FROM jsonb_array_elements(request -> 'fleets') AS f
    );
    counts json;
BEGIN
    WITH deployed AS MATERIALIZED (
        SELECT unnest(f.queues) AS queue, r.handlers
        FROM jsonb_to_recordset(request -> 'fleets') AS f (revision text, queues text[])
        LEFT JOIN queuety_revisions AS r USING (revision)
        UNION
        -- Workers that this operator does not run.
        SELECT unnest(w.queues), w.handlers
        FROM queuety_sidecars AS s,
            jsonb_to_recordset(s.workers) AS w (queues text[], handlers text[])
        WHERE s.seen_at > moment - interval '10 s'
    ), grouped AS (
        -- Each branch matches one partial index, so finished jobs are never read.
        SELECT queue, handler, status, count(*) AS jobs FROM (
            SELECT queue, handler, 'pending' AS status FROM queuety_jobs
            WHERE status = 'pending' AND available_at <= checked_at
            UNION ALL
            SELECT queue, handler, 'pending' FROM queuety_jobs
            WHERE status = 'pending' AND available_at > checked_at
            UNION ALL
            SELECT queue, handler, 'processing' FROM queuety_jobs WHERE status = 'processing'
            UNION ALL
            SELECT queue, handler, 'buried' FROM queuety_jobs
            WHERE status = 'buried' AND finished_at IS NOT NULL
        ) AS open_jobs
        WHERE queue = ANY (queue_names)
        GROUP BY queue, handler, status
    )
    SELECT coalesce(json_object_agg(queue, totals), '{}') INTO counts FROM (
        SELECT queue, json_strip_nulls(json_build_object(
            'pending', sum(jobs) FILTER (WHERE status = 'pending'),
            'processing', sum(jobs) FILTER (WHERE status = 'processing'),
            'buried', sum(jobs) FILTER (WHERE status = 'buried'),
            'unclaimable', sum(jobs) FILTER (WHERE status = 'pending' AND NOT EXISTS (
                SELECT FROM deployed AS d
                WHERE d.queue = g.queue AND (d.handlers IS NULL OR g.handler = ANY (d.handlers))
            ))
        )) AS totals
        FROM grouped AS g GROUP BY queue
    ) AS by_queue;

    UPDATE queuety_revisions SET seen_at = moment WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM queuety_revisions
        WHERE seen_at < moment - interval '30 s' AND revision IN (
            SELECT f ->> 'revision' FROM jsonb_array_elements(request -> 'fleets') AS f
        ) FOR NO KEY UPDATE SKIP LOCKED
    ));
    RETURN counts;
END $$;

-- [{pod_uid, killed_at}]: names the cause of the crashes that those kills explain.
CREATE OR REPLACE FUNCTION queuety_refine_crashes(request jsonb) RETURNS json LANGUAGE plpgsql
SET lock_timeout = '2s' AS $$
DECLARE
    refined integer;
BEGIN
    -- killed_at is on the node's clock, cut to whole seconds, and taken after the socket closed.
    UPDATE queuety_job_events AS e SET cause = 'oom_killed'
    FROM jsonb_to_recordset(request) AS k (pod_uid text, killed_at timestamptz),
        queuety_sidecars AS s
    WHERE e.cause = 'crashed' AND e.pod_uid = k.pod_uid AND s.id = e.sidecar_id
        AND e.started_at < k.killed_at + s.clock_offset + interval '1 s'
        AND e.ended_at > k.killed_at + s.clock_offset - interval '2 s';
    GET DIAGNOSTICS refined = ROW_COUNT;
    RETURN to_json(refined);
END $$;
