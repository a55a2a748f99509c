-- What people do to many jobs at once, and to the settings.

-- id -> whether it was deleted, which a running job is not. A workflow goes with all its jobs.
CREATE OR REPLACE FUNCTION queuety_delete(request jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    target bigint := request;
    job queuety_jobs;
    steps bigint[];
BEGIN
    -- A workflow whose current step is gone has no job to lock.
    IF NOT EXISTS (
        SELECT FROM queuety_workflows AS flow
        WHERE id = target AND NOT EXISTS (SELECT FROM queuety_jobs WHERE id = flow.job_id)
    ) THEN
        job := queuety_lock_job(target);
    END IF;
    IF job.status = 'processing' THEN
        RETURN 'false';
    END IF;
    DELETE FROM queuety_workflows WHERE id = target RETURNING earlier_jobs INTO steps;
    DELETE FROM queuety_jobs WHERE id = ANY (steps || job.id);
    -- Without its current step, a workflow can never go on.
    UPDATE queuety_workflows SET status = 'cancelled', finished_at = clock_timestamp(),
        error_message = format('its job %s was deleted', job.id)
    WHERE id = job.workflow_id AND job_id = job.id AND status IN ('running', 'failed');
    RETURN 'true';
END $$;

-- {action, ids, filter} -> {changed, refused: [{id, reason}]}. A job that no longer matches the
-- filter that found it is passed over, and one that is refused holds up no other.
CREATE OR REPLACE FUNCTION queuety_steer(request jsonb) RETURNS json LANGUAGE plpgsql
SET lock_timeout = '1s' AS $$
DECLARE
    action text := request ->> 'action';
    filter jsonb := nullif(request -> 'filter', 'null');
    deadline timestamptz := clock_timestamp() + interval '0.5 s';
    target bigint;
    job queuety_jobs;
    done boolean;
    taken integer := 0;
    changed bigint[] := '{}';
    refused json[] := '{}';
BEGIN
    FOR target IN SELECT jsonb_array_elements_text(request -> 'ids') LOOP
        EXIT WHEN clock_timestamp() > deadline;  -- locks are held until the commit
        taken := taken + 1;
        BEGIN
            IF filter IS NOT NULL THEN
                PERFORM FROM queuety_jobs WHERE id = target AND queuety_matches(
                    filter, status, queue, handler, error_message, coalesce(finished_at, created_at)
                ) FOR NO KEY UPDATE;
                CONTINUE WHEN NOT FOUND;
            END IF;
            done := (CASE action
                WHEN 'retry' THEN queuety_retry(to_jsonb(target))
                WHEN 'cancel' THEN queuety_cancel(to_jsonb(target))
                WHEN 'delete' THEN queuety_delete(to_jsonb(target))
            END)::text;
            IF done THEN
                changed := changed || target;
            ELSE
                job := queuety_lock_job(target);
                RAISE USING MESSAGE = format('job %s is %s; %s', job.id, job.status, CASE action
                    WHEN 'retry' THEN 'only a buried or cancelled job can be retried'
                    WHEN 'cancel' THEN 'only a pending or processing job can be cancelled'
                    WHEN 'delete' THEN 'cancel it before you delete it'
                END);
            END IF;
        EXCEPTION
            WHEN raise_exception OR no_data_found OR integrity_constraint_violation THEN
                refused := refused || json_build_object('id', target, 'reason', SQLERRM);
            WHEN lock_not_available OR deadlock_detected THEN
                refused := refused || json_build_object(
                    'id', target, 'reason', format('job %s is locked by a transaction', target));
        END;
    END LOOP;
    RETURN json_build_object('changed', changed, 'refused', refused, 'taken', taken);
END $$;

-- seconds, or null to leave it -> how long completed and cancelled jobs are kept
CREATE OR REPLACE FUNCTION queuety_retention(request jsonb) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    IF request <> 'null' THEN
        UPDATE queuety_settings SET retention = make_interval(secs => request::float8);
    END IF;
    RETURN (SELECT to_json(extract(epoch FROM retention)) FROM queuety_settings);
END $$;
