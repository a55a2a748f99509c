-- id -> the job's attempts that did not complete, oldest first
CREATE OR REPLACE FUNCTION queuety_events(request jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT event FROM queuety_job_events AS event WHERE job_id = request::bigint ORDER BY id
    ));
END $$;
