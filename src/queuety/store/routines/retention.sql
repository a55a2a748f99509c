-- What is forgotten, and when.

CREATE OR REPLACE FUNCTION queuety_drop_chunks() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM queuety_chunks WHERE job_id = OLD.id;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER queuety_drop_chunks AFTER DELETE ON queuety_jobs FOR EACH ROW
WHEN (OLD.chunk_count > 0) EXECUTE FUNCTION queuety_drop_chunks();

-- Deletes one small batch of what has outlived the retention. Returns how many jobs went.
CREATE OR REPLACE FUNCTION queuety_prune() RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    cutoff timestamptz := moment - (SELECT retention FROM queuety_settings);
    chunk_budget integer := 50000;
    job record;
    expired bigint[] := '{}';
BEGIN
    FOR job IN
        SELECT old.* FROM unnest('{cancelled,completed}'::text[]) AS final CROSS JOIN LATERAL (
            SELECT id, chunk_count FROM queuety_jobs WHERE status = final AND finished_at < cutoff
            ORDER BY finished_at LIMIT 2000 FOR UPDATE SKIP LOCKED
        ) AS old
    LOOP
        IF job.chunk_count > chunk_budget THEN
            -- A long stream goes over several passes, from its end, so the rest stays a prefix.
            EXIT WHEN expired <> '{}';
            DELETE FROM queuety_chunks
            WHERE job_id = job.id AND chunk_index >= job.chunk_count - chunk_budget;
            UPDATE queuety_jobs SET chunk_count = chunk_count - chunk_budget WHERE id = job.id;
            EXIT;
        END IF;
        chunk_budget := chunk_budget - job.chunk_count;
        expired := expired || job.id;
    END LOOP;
    IF expired <> '{}' THEN
        DELETE FROM queuety_jobs WHERE id = ANY (expired);
    END IF;

    DELETE FROM queuety_workflows WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM queuety_workflows
        WHERE status IN ('completed', 'cancelled') AND finished_at < cutoff
        LIMIT 2000 FOR UPDATE SKIP LOCKED
    ));
    DELETE FROM queuety_sidecars WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM queuety_sidecars AS s
        WHERE seen_at < moment - interval '10 min' AND NOT EXISTS (
            SELECT FROM queuety_jobs WHERE sidecar_id = s.id AND status = 'processing' OFFSET 0
        ) FOR UPDATE SKIP LOCKED
    ));
    DELETE FROM queuety_revisions WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM queuety_revisions WHERE seen_at < moment - interval '7 days'
        FOR UPDATE SKIP LOCKED
    ));
    RETURN cardinality(expired);
END $$;
