-- Records every committed change to a job or a stream, with the lease that held the job then.
-- A job's row lock puts its changes in the order of their ids.

CREATE TABLE chaos_changes (
    id bigint GENERATED ALWAYS AS IDENTITY,
    at float8 DEFAULT extract(epoch FROM clock_timestamp()),
    job bigint,
    holder uuid,
    change jsonb
);

CREATE FUNCTION chaos_note_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO chaos_changes (job, holder, change) VALUES (NEW.id, OLD.lease, jsonb_strip_nulls(
        jsonb_build_object(
            'status', nullif(NEW.status, OLD.status),
            'progress', nullif(NEW.heartbeat_data, OLD.heartbeat_data),
            'result', nullif(NEW.result, OLD.result) -> 'by',
            'claim', CASE WHEN nullif(NEW.lease, OLD.lease) IS NOT NULL THEN jsonb_build_object(
                'lease', NEW.lease, 'worker', NEW.worker,
                'pod', (SELECT pod FROM queuety_sidecars WHERE id = NEW.sidecar_id)
            ) END
        )
    ));
    RETURN NULL;
END $$;

CREATE TRIGGER chaos_note_job AFTER UPDATE ON queuety_jobs FOR EACH ROW
WHEN (
    (NEW.status, NEW.lease, NEW.heartbeat_data, NEW.result)
    IS DISTINCT FROM (OLD.status, OLD.lease, OLD.heartbeat_data, OLD.result)
) EXECUTE FUNCTION chaos_note_job();

CREATE FUNCTION chaos_note_chunks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO chaos_changes (job, holder, change)
    SELECT job_id, (SELECT lease FROM queuety_jobs WHERE id = job_id),
        jsonb_build_object('chunks', jsonb_agg(jsonb_build_array(chunk_index, content)))
    FROM inserted GROUP BY job_id;
    RETURN NULL;
END $$;

CREATE TRIGGER chaos_note_chunks AFTER INSERT ON queuety_chunks
REFERENCING NEW TABLE AS inserted FOR EACH STATEMENT EXECUTE FUNCTION chaos_note_chunks();
