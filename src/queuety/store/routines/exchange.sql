-- A sidecar's one round trip: it stores what its workers did, reports, and claims.

-- Marks the sidecar alive, and answers with the database's view of the leases that it holds.
CREATE OR REPLACE FUNCTION queuety_report(sidecar uuid, report jsonb, delayed uuid[]) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    known jsonb := report -> 'known';  -- {lease: job id}
    caught_up boolean := report -> 'caught_up';
    as_of timestamptz := least(moment, to_timestamp((report -> 'as_of')::float8));
BEGIN
    INSERT INTO queuety_sidecars AS s (
        id, cluster, namespace, pod, pod_uid, node, revision,
        workers, seen_at, caught_up_at, delayed_leases, clock_offset
    )
    SELECT sidecar, p.*, report -> 'workers', moment, moment, delayed,
        statement_timestamp() - to_timestamp((report -> 'clock')::float8)
    FROM jsonb_to_record(report -> 'place')
        AS p (cluster text, namespace text, pod text, pod_uid text, node text, revision text)
    ON CONFLICT (id) DO UPDATE SET
        cluster = excluded.cluster, namespace = excluded.namespace, pod = excluded.pod,
        pod_uid = excluded.pod_uid, node = excluded.node, revision = excluded.revision,
        workers = CASE WHEN s.workers = excluded.workers THEN s.workers ELSE excluded.workers END,
        seen_at = moment, clock_offset = excluded.clock_offset, vouched_until = '-infinity',
        caught_up_at = CASE WHEN caught_up THEN as_of ELSE s.caught_up_at END,
        delayed_leases = CASE WHEN caught_up THEN delayed ELSE s.delayed_leases END;

    IF report ? 'announcement' THEN
        INSERT INTO queuety_revisions (revision, queues, handlers)
        SELECT report #>> '{place,revision}', a.queues, a.handlers
        FROM jsonb_to_record(report -> 'announcement') AS a (queues text[], handlers text[])
        ON CONFLICT (revision) DO UPDATE
        SET queues = excluded.queues, handlers = excluded.handlers, seen_at = moment;
    END IF;

    RETURN json_build_object(
        'now', extract(epoch FROM moment),
        'lost', ARRAY(
            SELECT json_build_object('lease', k.key, 'cause', queuety_fate(k.value::bigint, k.key::uuid))
            FROM jsonb_each(known) AS k
            WHERE (SELECT lease FROM queuety_jobs WHERE id = k.value::bigint)
                IS DISTINCT FROM k.key::uuid
        ),
        'unknown', ARRAY(
            SELECT json_build_object(
                'id', j.id, 'lease', j.lease, 'handler', j.handler, 'worker', j.worker,
                'suspect', j.suspect, 'stale_timeout', j.stale_timeout, 'timeout', j.timeout,
                'age', extract(epoch FROM moment - j.started_at),
                'silence', extract(epoch FROM moment - j.reserved_at),
                'progress', (
                    SELECT heartbeat_data FROM queuety_job_events
                    WHERE job_id = j.id ORDER BY id DESC LIMIT 1
                )
            )
            FROM queuety_jobs AS j
            WHERE j.sidecar_id = sidecar AND j.status = 'processing' AND NOT known ? j.lease::text
        ),
        'sweep_due', (
            SELECT operator_swept_at < moment - interval '3 s'
                AND swept_at < moment - interval '0.5 s'
            FROM queuety_pulse
        ),
        'since_sweep', (
            SELECT extract(epoch FROM moment - swept_at) FROM queuety_pulse WHERE isfinite(swept_at)
        )
    );
END $$;

-- What became of a lease: 'held', 'completed', 'deleted', or the cause that ended it. An attempt
-- that ends in any other way than completion leaves an event.
CREATE OR REPLACE FUNCTION queuety_fate(job bigint, token uuid) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT cause FROM queuety_job_events WHERE job_id = job AND lease = token),
        (
            SELECT CASE WHEN lease = token THEN 'held' WHEN status = 'completed' THEN status END
            FROM queuety_jobs WHERE id = job
        ),
        'deleted'
    );
END $$;

-- It returns a row for each claimed job, and then one with the rest of the reply.
-- The settings pin every plan to index lookups, so stale statistics cannot slow a pod down.
CREATE OR REPLACE FUNCTION queuety_exchange(request jsonb) RETURNS TABLE (reply text, payload jsonb)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off SET lock_timeout = '250ms' AS $$
DECLARE
    sidecar uuid := request ->> 'sidecar';
    kind text;
    writes jsonb;
    written uuid[];
    missed jsonb := '{}';  -- {lease: fate}
    report json;
    due_in float8;
BEGIN
    IF request ? 'report' THEN
        PERFORM queuety_touch_pulse();
    END IF;

    FOREACH kind IN ARRAY '{appends,beats,inspections,results,failures}'::text[] LOOP
        CONTINUE WHEN NOT request ? kind;
        writes := request -> kind;
        IF missed <> '{}' THEN
            -- Keep each lease's writes in order: once one is missed, so are the rest.
            writes := to_jsonb(ARRAY(
                SELECT w FROM jsonb_array_elements(writes) AS w WHERE NOT missed ? (w ->> 'lease')
            ));
        END IF;
        CASE kind
            WHEN 'appends' THEN written := ARRAY(SELECT queuety_store_chunks(writes));
            WHEN 'beats' THEN written := ARRAY(SELECT queuety_store_beats(writes));
            WHEN 'inspections' THEN written := ARRAY(SELECT queuety_store_inspections(writes));
            WHEN 'results' THEN written := ARRAY(SELECT queuety_store_results(writes));
            WHEN 'failures' THEN written := ARRAY(SELECT queuety_store_failures(writes));
        END CASE;
        IF cardinality(written) < jsonb_array_length(writes) THEN
            SELECT missed || jsonb_object_agg(w.lease, queuety_fate(w.id, w.lease)) INTO missed
            FROM jsonb_to_recordset(writes) AS w (id bigint, lease uuid)
            WHERE w.lease NOT IN (SELECT unnest(written));
        END IF;
    END LOOP;

    IF request ? 'report' THEN
        report := queuety_report(sidecar, request -> 'report', ARRAY(
            SELECT key::uuid FROM jsonb_each_text(missed) WHERE value = 'held'
            UNION SELECT jsonb_array_elements_text(request #> '{report,delayed}')::uuid
        ));
    END IF;
    IF request ? 'promote' THEN
        SELECT extract(epoch FROM min(queuety_promote(queue)) - clock_timestamp()) INTO due_in
        FROM jsonb_array_elements_text(request -> 'promote') AS queue;
    END IF;
    IF request ? 'claim' THEN
        RETURN QUERY SELECT * FROM queuety_claim(sidecar, request -> 'claim');
    END IF;
    reply := concat(
        '{"missed":', missed, ',"report":' || report::text, ',"due_in":' || due_in::text, '}');
    RETURN NEXT;
END $$;
