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
        SELECT queue, handler, status, count(*) AS jobs, min(available_at) AS since,
            count(*) FILTER (WHERE available_at <= moment) AS due,
            EXISTS (
                SELECT FROM deployed AS d
                WHERE d.queue = j.queue AND (d.handlers IS NULL OR j.handler = ANY (d.handlers))
            ) AS claimable
        FROM (
            SELECT queue, handler, 'pending' AS status, available_at FROM queuety_jobs
            WHERE status = 'pending' AND available_at <= checked_at
            UNION ALL
            SELECT queue, handler, 'pending', available_at FROM queuety_jobs
            WHERE status = 'pending' AND available_at > checked_at
            UNION ALL
            SELECT queue, handler, 'processing', NULL FROM queuety_jobs WHERE status = 'processing'
            UNION ALL
            SELECT queue, handler, 'buried', NULL FROM queuety_jobs
            WHERE status = 'buried' AND finished_at IS NOT NULL
        ) AS j
        WHERE queue = ANY (queue_names)
        GROUP BY queue, handler, status
    )
    SELECT coalesce(json_object_agg(queue, totals), '{}') INTO counts FROM (
        SELECT queue, json_strip_nulls(json_build_object(
            'pending', sum(jobs) FILTER (WHERE status = 'pending'),
            'processing', sum(jobs) FILTER (WHERE status = 'processing'),
            'buried', sum(jobs) FILTER (WHERE status = 'buried'),
            'unclaimable', sum(jobs) FILTER (WHERE status = 'pending' AND NOT claimable),
            'due', sum(due),
            'oldest_wait', extract(epoch FROM moment - min(since) FILTER (
                WHERE due > 0 AND claimable
                    AND queue NOT IN (SELECT p.queue FROM queuety_paused_queues AS p)
            ))
        )) AS totals
        FROM grouped GROUP BY queue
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

-- {cluster, after}: the attempts of the cluster's pods that were cut short since event `after`,
-- or without it in the last 30 s. Per revision and cause: how many, and the first few.
CREATE OR REPLACE FUNCTION queuety_requeues(request jsonb) RETURNS json LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    batch CONSTANT integer := 50000;
    moment timestamptz := statement_timestamp();
    after bigint := request ->> 'after';
    until bigint;
BEGIN
    -- A database that was restored from a backup has fewer events than were seen.
    IF after IS NULL OR after > (SELECT coalesce(max(id), 0) FROM queuety_job_events) THEN
        SELECT coalesce(max(id) FILTER (WHERE ended_at < moment - interval '30 s'), min(id) - 1, 0)
        INTO after
        FROM (SELECT id, ended_at FROM queuety_job_events ORDER BY id DESC LIMIT 1000) AS latest;
    END IF;
    -- The newest wait: a lower id may still commit, and a crash may still be refined.
    SELECT coalesce(min(id) FILTER (WHERE ended_at > moment - interval '3 s') - 1, max(id), after)
    INTO until
    FROM (SELECT id, ended_at FROM queuety_job_events WHERE id > after ORDER BY id LIMIT batch) AS next;

    RETURN json_build_object('until', until, 'groups', ARRAY(
        SELECT json_build_object('revision', revision, 'cause', cause, 'count', count, 'first', ARRAY(
            SELECT json_build_object(
                'lease', e.lease, 'job_id', j.id, 'handler', j.handler, 'pod', e.pod,
                'charged', e.charged, 'head', left(e.detail, 300), 'tail', right(e.detail, 2000),
                'buried', j.status = 'buried' AND NOT EXISTS (
                    SELECT FROM queuety_job_events WHERE job_id = j.id AND id > e.id
                ))
            FROM queuety_job_events AS e JOIN queuety_jobs AS j ON j.id = e.job_id
            WHERE e.id = ANY (ids[:10]) ORDER BY e.id
        ))
        FROM (
            SELECT s.revision, e.cause, count(*), array_agg(e.id ORDER BY e.id) AS ids
            FROM queuety_job_events AS e JOIN queuety_sidecars AS s ON s.id = e.sidecar_id
            WHERE e.id > after AND e.id <= until AND e.cause NOT IN ('retry_later', 'cancelled')
                AND s.cluster = request ->> 'cluster' AND s.revision IS NOT NULL
            GROUP BY s.revision, e.cause
        ) AS grouped
    ));
END $$;
