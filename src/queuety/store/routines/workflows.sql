-- A workflow follows the job of its current step, in the transaction that changes that job.

-- {name, steps: [spec, ...], state} -> id
CREATE OR REPLACE FUNCTION queuety_start_workflow(request jsonb) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    workflow bigint := nextval('queuety_jobs_id_seq');
BEGIN
    INSERT INTO queuety_workflows (id, name, state, steps, job_id) VALUES (
        workflow, request ->> 'name', request -> 'state', request -> 'steps',
        (queuety_enqueue(request #> '{steps,0}', ARRAY[request -> 'state'], workflow))[1]
    );
    RETURN to_json(workflow);
END $$;

-- Whoever must not wait asks this before it ends a step.
CREATE OR REPLACE FUNCTION queuety_try_workflow(workflow bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM queuety_workflows WHERE id = workflow FOR NO KEY UPDATE SKIP LOCKED;
    RETURN FOUND OR NOT EXISTS (SELECT FROM queuety_workflows WHERE id = workflow);
END $$;

CREATE OR REPLACE FUNCTION queuety_follow_step() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    flow queuety_workflows;
BEGIN
    SELECT * INTO flow FROM queuety_workflows WHERE id = NEW.workflow_id AND job_id = NEW.id
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    flow.status := CASE NEW.status
        WHEN 'pending' THEN 'running' WHEN 'buried' THEN 'failed' ELSE NEW.status END;
    IF NEW.status = 'completed' THEN
        IF jsonb_typeof(NEW.result) <> 'object' THEN
            RAISE invalid_parameter_value USING MESSAGE = 'a workflow step must return an object';
        END IF;
        flow.state := flow.state || coalesce(NEW.result, '{}');
        IF flow.step + 1 < jsonb_array_length(flow.steps) THEN
            flow.status := 'running';
            flow.step := flow.step + 1;
            flow.earlier_jobs := flow.earlier_jobs || NEW.id;
            flow.job_id := (queuety_enqueue(flow.steps -> flow.step, ARRAY[flow.state], flow.id))[1];
        ELSE
            PERFORM queuety_vet_value('the workflow''s state', flow.state);
        END IF;
    END IF;

    UPDATE queuety_workflows SET
        status = flow.status, state = flow.state, step = flow.step, job_id = flow.job_id,
        earlier_jobs = flow.earlier_jobs,
        error_message = CASE WHEN flow.status = 'failed' THEN NEW.error_message END,
        finished_at = CASE WHEN flow.status <> 'running' THEN NEW.finished_at END
    WHERE id = flow.id;
    IF flow.status <> 'running' OR flow.step + 1 = jsonb_array_length(flow.steps) THEN
        PERFORM pg_notify('queuety_change', flow.id::text);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER queuety_follow_step AFTER UPDATE OF finished_at ON queuety_jobs
FOR EACH ROW
WHEN (NEW.workflow_id IS NOT NULL AND (NEW.finished_at IS NULL) <> (OLD.finished_at IS NULL))
EXECUTE FUNCTION queuety_follow_step();
