-- What users do to jobs, workflows and queues.

-- Locks and returns the job that an id names: itself, or a workflow's current step.
CREATE OR REPLACE FUNCTION queuety_lock_job(target bigint) RETURNS queuety_jobs
LANGUAGE plpgsql AS $$
DECLARE
    job queuety_jobs;
    current_job bigint;
    tried bigint;
BEGIN
    LOOP  -- a step may complete while we wait for its lock
        current_job := coalesce((SELECT job_id FROM queuety_workflows WHERE id = target), target);
        EXIT WHEN current_job = tried;
        SELECT * INTO job FROM queuety_jobs WHERE id = current_job FOR NO KEY UPDATE;
        tried := current_job;
    END LOOP;
    IF job.id IS NULL THEN
        RAISE no_data_found USING MESSAGE = CASE
            WHEN current_job = target THEN format('there is no job or workflow %s', target)
            ELSE format('job %s, the current step of workflow %s, was deleted', current_job, target)
        END;
    END IF;
    RETURN job;
END $$;

-- id -> whether it was still to run
CREATE OR REPLACE FUNCTION queuety_cancel(request jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    job queuety_jobs := queuety_lock_job(request::bigint);
BEGIN
    IF job.status = 'processing' THEN
        PERFORM queuety_end_attempt(job.id, job.lease, 'cancelled', false, 'cancelled by a user');
        PERFORM pg_notify('queuety_lease', job.sidecar_id::text);
    ELSIF job.status = 'pending' THEN
        UPDATE queuety_jobs SET status = 'cancelled', finished_at = clock_timestamp(),
            error_message = 'cancelled by a user'
        WHERE id = job.id;
    END IF;
    RETURN to_json(job.finished_at IS NULL);
END $$;

-- id -> whether it was buried or cancelled. The job keeps its progress and its chunks.
CREATE OR REPLACE FUNCTION queuety_retry(request jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    job queuety_jobs := queuety_lock_job(request::bigint);
BEGIN
    IF job.status NOT IN ('buried', 'cancelled') THEN
        RETURN 'false';
    END IF;
    UPDATE queuety_jobs SET
        status = 'pending', finished_at = NULL, attempts = 0, uncharged = 0, uncharged_in_a_row = 0,
        error_message = NULL, available_at = now(), checked_at = now()
    WHERE id = job.id;
    PERFORM pg_notify('queuety_work', job.queue);
    RETURN 'true';
EXCEPTION WHEN unique_violation THEN
    RAISE unique_violation USING MESSAGE = format(
        'job %s cannot run again while another job holds its unique_key %L', job.id, job.unique_key);
END $$;

-- queue -> whether it was running
CREATE OR REPLACE FUNCTION queuety_pause(request jsonb) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO queuety_paused_queues VALUES (request #>> '{}') ON CONFLICT DO NOTHING;
    RETURN to_json(FOUND);
END $$;

-- queue -> whether it was paused
CREATE OR REPLACE FUNCTION queuety_resume(request jsonb) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('queuety_later', request #>> '{}');
    DELETE FROM queuety_paused_queues WHERE queue = request #>> '{}';
    RETURN to_json(FOUND);
END $$;
