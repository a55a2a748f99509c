-- What is forgotten, and when.

CREATE OR REPLACE FUNCTION queuety_drop_chunks() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM queuety_chunks WHERE job_id = OLD.id;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER queuety_drop_chunks AFTER DELETE ON queuety_jobs FOR EACH ROW
WHEN (OLD.chunk_count > 0) EXECUTE FUNCTION queuety_drop_chunks();

-- Deletes jobs and workflows, except those that a user's own table refers to, and returns those.
CREATE OR REPLACE FUNCTION queuety_forget(ids bigint[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    half integer := cardinality(ids) / 2;
BEGIN
    DELETE FROM queuety_jobs WHERE id = ANY (ids);
    DELETE FROM queuety_workflows WHERE id = ANY (ids);
    RETURN '{}';
EXCEPTION WHEN integrity_constraint_violation THEN
    RETURN CASE WHEN half = 0 THEN ids
        ELSE queuety_forget(ids[:half]) || queuety_forget(ids[half + 1:]) END;
END $$;

-- Deletes one small batch of what has outlived the retention.
CREATE OR REPLACE FUNCTION queuety_prune() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    cutoff timestamptz;
    after timestamptz;
    resuming boolean;
    chunk_budget integer := 50000;
    item record;
    expired bigint[] := '{}';
BEGIN
    SELECT moment - retention, kept_at > moment - interval '1 day', kept_until
    INTO cutoff, resuming, after FROM queuety_settings;
    IF NOT resuming THEN
        after := '-infinity';
    END IF;

    FOR item IN
        SELECT job.* FROM unnest('{cancelled,completed}'::text[]) AS final CROSS JOIN LATERAL (
            SELECT id, chunk_count, finished_at FROM queuety_jobs
            WHERE status = final AND finished_at > after AND finished_at < cutoff
            ORDER BY finished_at LIMIT 2000 FOR UPDATE SKIP LOCKED
        ) AS job
        UNION ALL SELECT * FROM (
            SELECT id, 0, finished_at FROM queuety_workflows
            WHERE status IN ('completed', 'cancelled') AND finished_at > after
                AND finished_at < cutoff
            ORDER BY finished_at LIMIT 2000 FOR UPDATE SKIP LOCKED
        ) AS workflow
        ORDER BY finished_at LIMIT 2000
    LOOP
        IF item.chunk_count > chunk_budget THEN
            -- A long stream goes over several passes, from its end, so the rest stays a prefix.
            EXIT WHEN expired <> '{}';
            DELETE FROM queuety_chunks
            WHERE job_id = item.id AND chunk_index >= item.chunk_count - chunk_budget;
            UPDATE queuety_jobs SET chunk_count = chunk_count - chunk_budget WHERE id = item.id;
            EXIT;
        END IF;
        chunk_budget := chunk_budget - item.chunk_count;
        expired := expired || item.id;
        after := item.finished_at;
    END LOOP;
    IF expired <> '{}' AND queuety_forget(expired) <> '{}' THEN
        UPDATE queuety_settings
        SET kept_until = after, kept_at = CASE WHEN resuming THEN kept_at ELSE moment END;
    END IF;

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
END $$;
