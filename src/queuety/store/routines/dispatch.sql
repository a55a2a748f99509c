-- How jobs come in, by the client or by a plain INSERT.

-- Refuses a payload or a workflow's state that is past the limits. Returns its printed size.
CREATE OR REPLACE FUNCTION queuety_vet_value(what text, value jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    printed text := value;
    problem text := CASE
        WHEN jsonb_typeof(value) <> 'object'
            THEN 'must be a JSON object, not a JSON ' || jsonb_typeof(value)
        -- The limit is on compact JSON, and jsonb prints a space after each comma and colon.
        WHEN octet_length(printed) > 16777216
            AND octet_length(replace(replace(printed, ', ', ','), ': ', ':')) > 16777216
            THEN 'is larger than the limit of 16 MiB'
        WHEN value @? 'strict $.**{200} ? (@.type() == "object" || @.type() == "array")'
            THEN 'is nested deeper than the limit of 200 levels'
    END;
BEGIN
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = what || ' ' || problem;
    END IF;
    RETURN octet_length(printed);
END $$;

CREATE OR REPLACE FUNCTION queuety_vet_job(
    job_id bigint, queue text, handler text, payload jsonb, max_attempts integer,
    available_at timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    bytes integer;
    problem text := CASE
        WHEN length(queue) NOT BETWEEN 1 AND 200 THEN 'queue must have 1 to 200 characters'
        WHEN length(handler) NOT BETWEEN 1 AND 200 THEN 'handler must have 1 to 200 characters'
        WHEN max_attempts < 1 THEN 'max_attempts must be at least 1'
        WHEN available_at NOT BETWEEN '0001-01-02 00:00Z' AND '9999-12-30 00:00Z'
            THEN 'available_at must lie in the years 1 to 9999'
    END;
BEGIN
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = problem;
    END IF;
    bytes := queuety_vet_value('payload', payload);
    IF bytes > 65536 THEN
        UPDATE queuety_jobs SET heavy_bytes = bytes WHERE id = job_id;
    END IF;
END $$;

-- Wakes the sidecars, and vets every row that is not plainly small and in order.
CREATE OR REPLACE FUNCTION queuety_admit_jobs() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_notify(
        CASE WHEN available_at > checked_at THEN 'queuety_later' ELSE 'queuety_work' END,
        left(queue, 200)
    ), CASE WHEN pg_column_size(payload) > 1000 OR pg_column_compression(payload) IS NOT NULL
        OR jsonb_typeof(payload) <> 'object' OR max_attempts < 1
        OR octet_length(queue) NOT BETWEEN 1 AND 200 OR octet_length(handler) NOT BETWEEN 1 AND 200
        OR available_at NOT BETWEEN '0001-01-02 00:00Z' AND '9999-12-30 00:00Z'
    THEN queuety_vet_job(id, queue, handler, payload, max_attempts, available_at) END
    FROM inserted;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER queuety_admit_jobs AFTER INSERT ON queuety_jobs
REFERENCING NEW TABLE AS inserted FOR EACH STATEMENT EXECUTE FUNCTION queuety_admit_jobs();

-- Queues one job for each payload. `spec` holds the handler and the dispatch options.
CREATE OR REPLACE FUNCTION queuety_enqueue(spec jsonb, payloads jsonb[], workflow bigint)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
BEGIN
    WITH inserted AS (
        INSERT INTO queuety_jobs (
            handler, queue, priority, max_attempts, available_at, options, unique_key,
            workflow_id, payload
        )
        SELECT s.handler, coalesce(s.queue, 'default'), coalesce(s.priority, 0), s.max_attempts,
            coalesce(s.run_at, clock_timestamp() + make_interval(secs => coalesce(s.delay, 0))),
            s.options, s.unique_key, workflow, unnest(payloads)
        FROM jsonb_to_record(spec) AS s (
            handler text, queue text, priority integer, max_attempts integer, run_at timestamptz,
            delay float8, options jsonb, unique_key text
        )
        RETURNING id
    )
    SELECT array_agg(id) INTO ids FROM inserted;
    RETURN ids;
END $$;

-- {spec, payload} -> id. A unique key that is held gives its holder's id.
CREATE OR REPLACE FUNCTION queuety_dispatch(request jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    key text := request #>> '{spec,unique_key}';
    holder bigint;
BEGIN
    IF key IS NULL THEN
        RETURN to_json((queuety_enqueue(request -> 'spec', ARRAY[request -> 'payload'], NULL))[1]);
    END IF;
    FOR try IN 1..5 LOOP
        SELECT id INTO holder FROM queuety_jobs WHERE unique_key = key AND finished_at IS NULL;
        EXIT WHEN FOUND;
        BEGIN
            holder := (queuety_enqueue(request -> 'spec', ARRAY[request -> 'payload'], NULL))[1];
            EXIT;
        EXCEPTION WHEN unique_violation THEN
            NULL;  -- a rival committed first: look again
        END;
    END LOOP;
    IF holder IS NULL THEN
        RAISE serialization_failure USING MESSAGE = format(
            'unique_key %L is held by a job that this transaction cannot see', key);
    END IF;
    RETURN to_json(holder);
END $$;

-- [spec, payload, ...] -> [id, ...]. It takes json because one jsonb cannot hold a large batch.
CREATE OR REPLACE FUNCTION queuety_dispatch_many(request json) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    items jsonb[] := ARRAY(SELECT json_array_elements(request)::jsonb);
BEGIN
    RETURN to_json(coalesce(queuety_enqueue(items[1], items[2:], NULL), '{}'));
END $$;
