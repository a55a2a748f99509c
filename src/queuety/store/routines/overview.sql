-- The state of all queues and workers.

-- The jobs in some statuses. Each branch matches one partial index, so no other job is read.
CREATE OR REPLACE FUNCTION queuety_by_status(statuses text[]) RETURNS SETOF queuety_jobs
LANGUAGE sql STABLE AS $$
    SELECT * FROM queuety_jobs
    WHERE 'pending' = ANY (statuses) AND status = 'pending' AND available_at <= checked_at
    UNION ALL
    SELECT * FROM queuety_jobs
    WHERE 'pending' = ANY (statuses) AND status = 'pending' AND available_at > checked_at
    UNION ALL
    SELECT * FROM queuety_jobs WHERE 'processing' = ANY (statuses) AND status = 'processing'
    UNION ALL
    SELECT * FROM queuety_jobs WHERE status = ANY (statuses) AND finished_at IS NOT NULL
$$;

-- Counts the unfinished and the buried jobs, and what came and went in each of the last 60
-- minutes. Older jobs that ended well are never read, however many are kept.
CREATE OR REPLACE FUNCTION queuety_tally(request jsonb) RETURNS json LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    since timestamptz := date_trunc('minute', moment) - interval '59 min';
    start float8 := date_part('epoch', since);
BEGIN
    RETURN (
        WITH grouped AS MATERIALIZED (
            SELECT queue, handler, status, count(*) AS jobs, min(available_at) AS oldest,
                status = 'pending' AND available_at > moment AS scheduled,
                CASE WHEN created_at >= since THEN
                    least(59, floor((date_part('epoch', created_at) - start) / 60)) END AS came,
                CASE WHEN finished_at >= since THEN
                    least(59, floor((date_part('epoch', finished_at) - start) / 60)) END AS went
            FROM (
                SELECT queue, handler, status, available_at, created_at, finished_at
                FROM queuety_by_status('{pending,processing,buried}')
                UNION ALL
                SELECT queue, handler, status, available_at, created_at, finished_at
                FROM queuety_jobs
                WHERE status = ANY ('{completed,cancelled}') AND finished_at >= since
            ) AS relevant
            GROUP BY queue, handler, status, scheduled, came, went
        )
        SELECT json_build_object(
            'groups', ARRAY(
                SELECT json_build_object(
                    'queue', queue, 'handler', handler, 'status', status, 'scheduled', scheduled,
                    'jobs', sum(jobs), 'oldest_wait', queuety_age(min(oldest)))
                FROM grouped GROUP BY queue, handler, status, scheduled
            ),
            'movements', ARRAY(
                SELECT json_build_object(
                    'queue', queue, 'kind', kind, 'minute', minute::integer, 'jobs', sum(jobs))
                FROM grouped,
                    LATERAL (VALUES ('dispatched', came), (status, went)) AS moved (kind, minute)
                WHERE minute IS NOT NULL GROUP BY queue, kind, minute
            )
        )
    );
END $$;

-- Who can work. An operator keeps the revisions that it runs fresh, also at zero replicas.
CREATE OR REPLACE FUNCTION queuety_workforce(request jsonb) RETURNS json LANGUAGE plpgsql STABLE
SET jit = off AS $$
BEGIN
    RETURN json_build_object(
        'pods', ARRAY(
            SELECT json_build_object(
                'name', pod, 'namespace', namespace, 'node', node, 'cluster', cluster,
                'workers', workers, 'running', coalesce(running, 0),
                'report_age', queuety_age(seen_at),
                'silent', seen_at < now() - interval '5 s')
            FROM queuety_sidecars LEFT JOIN (
                SELECT sidecar_id AS id, count(*) AS running FROM queuety_jobs
                WHERE status = 'processing' GROUP BY sidecar_id
            ) AS busy USING (id)
            WHERE running > 0 OR seen_at >= now() - interval '5 s'
            ORDER BY namespace, pod, id
        ),
        'standby', ARRAY(
            SELECT json_build_object('queues', queues, 'handlers', handlers)
            FROM queuety_revisions WHERE seen_at > now() - interval '2 min'
        ),
        'paused', ARRAY(SELECT queue FROM queuety_paused_queues ORDER BY queue),
        'sweep_age', (SELECT queuety_age(nullif(swept_at, '-infinity')) FROM queuety_pulse)
    );
END $$;
