-- Who is dead. Any number of sweepers may run at once.

-- Records that the database is reachable. Returns when it last came back from an outage.
CREATE OR REPLACE FUNCTION queuety_touch_pulse() RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    resumed timestamptz;
BEGIN
    SELECT CASE WHEN touched_at < moment - interval '3 s' THEN moment ELSE resumed_at END
    INTO resumed FROM queuety_pulse;
    UPDATE queuety_pulse SET touched_at = moment, resumed_at = greatest(resumed_at, resumed)
    WHERE ctid = (
        SELECT ctid FROM queuety_pulse WHERE touched_at < moment - interval '0.4 s'
        FOR UPDATE SKIP LOCKED
    );
    RETURN resumed;
END $$;

-- The running attempts that the evidence condemns. Whatever fell silent before `excused` is spared.
CREATE OR REPLACE FUNCTION queuety_condemned(evidence jsonb, moment timestamptz, excused timestamptz)
RETURNS TABLE (
    job_id bigint, token uuid, beat_at timestamptz, sidecar uuid, cause text, charged boolean,
    message text
) LANGUAGE plpgsql AS $$
BEGIN
    -- An operator saw the pod or its node end. A report since then voids the verdict. A lost
    -- node's grace is short: its Lease owes nothing to PostgreSQL, and its loss may be the very gap.
    RETURN QUERY
    SELECT j.id, j.lease, j.reserved_at, s.id, e.verdict, e.charged, e.detail
    FROM jsonb_to_recordset(evidence) AS e (
        sidecar uuid, seen_at timestamptz, verdict text, charged boolean,
        claimed_before timestamptz, detail text
    )
    JOIN queuety_sidecars AS s ON s.id = e.sidecar AND s.seen_at = e.seen_at
    JOIN queuety_jobs AS j ON j.sidecar_id = s.id AND j.status = 'processing'
    WHERE e.verdict <> 'alive'
        AND (s.seen_at >= excused OR e.verdict = 'node_lost' AND excused < moment - interval '4 s')
        AND j.started_at < coalesce(e.claimed_before + s.clock_offset, 'infinity');

    RETURN QUERY
    SELECT j.id, j.lease, j.reserved_at, s.id, 'pod_lost', false,
        'the sidecar was silent for 30 s and no operator vouched for its pod'
    FROM queuety_sidecars AS s
    JOIN queuety_jobs AS j ON j.sidecar_id = s.id AND j.status = 'processing'
    WHERE s.seen_at < moment - interval '30 s' AND s.vouched_until < moment
        AND s.seen_at >= excused;

    -- Silence counts up to the sidecar's last complete report, since it may hold newer beats.
    -- One that is away gets time to restart, and more while an operator vouches for its pod.
    RETURN QUERY
    SELECT j.id, j.lease, j.reserved_at, s.id, 'stale',
        j.inspection -> 'bystander' IS DISTINCT FROM 'true',
        format('no heartbeat for %s s', j.stale_timeout)
    FROM (
        SELECT id, delayed_leases, CASE
            WHEN caught_up_at < moment - make_interval(
                secs => CASE WHEN vouched_until > moment THEN 25 ELSE 8 END)
            THEN moment ELSE caught_up_at END AS heard_until
        FROM queuety_sidecars OFFSET 0
    ) AS s
    CROSS JOIN LATERAL (
        SELECT id, lease, reserved_at, stale_timeout, inspection FROM queuety_jobs
        WHERE sidecar_id = s.id AND status = 'processing'
            AND reserved_at + make_interval(secs => stale_timeout + 0.02) < s.heard_until
            AND reserved_at >= excused AND lease <> ALL (s.delayed_leases)
        OFFSET 0
    ) AS j;
END $$;

-- {cluster, evidence}: one pass. Only an operator names a cluster.
CREATE OR REPLACE FUNCTION queuety_sweep(request jsonb) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
    batch CONSTANT integer := 1000;
    resumed timestamptz := queuety_touch_pulse();
    moment timestamptz := clock_timestamp();
    grace float8 := greatest(0, extract(epoch FROM resumed) + 15 - extract(epoch FROM moment));
    own_cluster text := request ->> 'cluster';
    evidence jsonb;
    dead record;
    job record;
    outcome text;
    retention_error text;
    requeued json[] := '{}';
BEGIN
    -- An operator gives evidence about its own cluster only.
    evidence := to_jsonb(ARRAY(
        SELECT e FROM jsonb_array_elements(request -> 'evidence') AS e
        JOIN queuety_sidecars AS s ON s.id = (e ->> 'sidecar')::uuid AND s.cluster = own_cluster
    ));
    UPDATE queuety_sidecars SET vouched_until = moment + interval '15 s' WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM queuety_sidecars WHERE id IN (
            SELECT (e ->> 'sidecar')::uuid FROM jsonb_array_elements(evidence) AS e
            WHERE e ->> 'verdict' = 'alive'
        ) FOR NO KEY UPDATE SKIP LOCKED
    ));

    FOR dead IN SELECT * FROM queuety_condemned(
        evidence, moment, CASE WHEN grace > 0 THEN resumed ELSE '-infinity' END
    ) LOOP
        -- Under the row's lock, confirm that the lease and the last beat are those judged.
        SELECT handler, queue, inspection ->> 'stack' AS stack INTO job FROM queuety_jobs
        WHERE id = dead.job_id AND lease = dead.token AND reserved_at = dead.beat_at
        FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        outcome := queuety_end_attempt(
            dead.job_id, dead.token, dead.cause, dead.charged, dead.message,
            CASE WHEN dead.cause = 'stale' THEN dead.message || E'\n' || job.stack END);
        CONTINUE WHEN outcome IS NULL;
        PERFORM pg_notify('queuety_lease', dead.sidecar::text);
        requeued := requeued || json_build_object(
            'job_id', dead.job_id, 'handler', job.handler, 'queue', job.queue, 'status', outcome,
            'cause', dead.cause, 'message', dead.message,
            'pod', (SELECT pod FROM queuety_sidecars WHERE id = dead.sidecar));
        EXIT WHEN cardinality(requeued) = batch;
    END LOOP;

    BEGIN
        PERFORM queuety_prune();
    EXCEPTION WHEN OTHERS THEN  -- it must never stop the detection
        retention_error := SQLERRM;
    END;

    UPDATE queuety_pulse SET swept_at = moment,
        operator_swept_at = CASE WHEN own_cluster IS NULL THEN operator_swept_at ELSE moment END
    WHERE ctid = (SELECT ctid FROM queuety_pulse FOR UPDATE SKIP LOCKED);

    RETURN json_build_object(
        'requeued', requeued,
        'more', cardinality(requeued) = batch,
        'grace', grace,
        'excused', grace > 0 AND EXISTS (SELECT FROM queuety_condemned(evidence, moment, '-infinity')),
        'retention_error', retention_error,
        'silent', ARRAY(
            SELECT json_build_object(
                'id', s.id, 'namespace', s.namespace, 'pod', s.pod, 'pod_uid', s.pod_uid,
                'node', s.node, 'seen_at', s.seen_at,
                'clock_offset', extract(epoch FROM s.clock_offset),
                'silent_seconds', extract(epoch FROM moment - s.seen_at))
            FROM queuety_sidecars AS s
            WHERE s.cluster = own_cluster AND s.seen_at < moment - interval '3 s' AND EXISTS (
                SELECT FROM queuety_jobs WHERE sidecar_id = s.id AND status = 'processing' OFFSET 0
            )
        )
    );
END $$;
