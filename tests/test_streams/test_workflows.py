import asyncio

import pytest

from queuety import InvalidValue, NotFound, WorkflowRun
from tests.support.waiting import until


def steps(db):
    return db.rows("SELECT * FROM queuety_jobs ORDER BY id")


def test_state_is_merged_step_by_step_with_settings_for_each(app, db, work):
    work(queues="default,other")
    report = app.workflow("report").then("add").then("add", queue="other", max_attempts=9)
    run = app.wait(report.then("Letters", stale_timeout=5).dispatch({"n": 0, "kept": True}), 20)

    assert (run.name, run.status, run.steps) == ("report", "completed", ["add", "add", "Letters"])
    assert run.state == {"n": 2, "kept": True, "text": "hi", "response": "hi"}
    assert [
        (job.queue, job.max_attempts, job.stale_timeout, job.workflow_id) for job in steps(db)
    ] == [
        ("default", 3, 600, run.id),
        ("other", 9, 600, run.id),
        ("default", 3, 5, run.id),
    ]
    assert db.rows("SELECT id, name, status, state FROM queuety_workflows") == [
        (run.id, "report", "completed", run.state)
    ]


def test_the_next_step_is_queued_in_the_completing_transaction(app, db, work):
    work()
    app.workflow("w").then("add").then("not_deployed").dispatch({"n": 0})
    until(lambda: len(steps(db)) == 2)
    assert db.value("SELECT count(DISTINCT xmin::text) FROM queuety_jobs") == 1


def test_a_buried_step_fails_the_workflow_and_a_retry_goes_on_from_it(app, work, gate, journal):
    work()
    chain = app.workflow("w").then("add").then("needs_gate").then("add")
    failed = app.wait(chain.dispatch({"n": 0, "gate": str(gate), "journal": str(journal)}), 20)
    assert (failed.status, failed.step, app.job(failed.job_id).status) == ("failed", 1, "buried")
    assert "FileNotFoundError" in failed.error_message

    gate.touch()
    assert app.retry(failed.id) is True
    run = app.wait(failed.id, 20)
    assert (run.status, run.state["n"], run.error_message) == ("completed", 2, None)
    assert journal.read_text().split() == ["add", "add"]


def test_cancel_stops_the_running_step_and_all_after_it(app, db, work, gate, journal):
    work()
    state = {"gate": str(gate), "journal": str(journal)}
    workflow_id = app.workflow("w").then("gated").then("echo").dispatch(state)
    db.progress(app.workflow_run(workflow_id).job_id, "pid")
    assert (app.cancel(workflow_id), app.cancel(workflow_id)) == (True, False)
    until(lambda: "cancelled" in journal.read_text())
    assert (app.wait(workflow_id, 20).status, len(steps(db))) == ("cancelled", 1)


def test_a_step_returns_a_dict_or_nothing(app, work):
    work()
    chain = app.workflow("w").then("returns", max_attempts=1)
    assert app.wait(chain.dispatch({"value": None}), 20).state == {"value": None}
    run = app.wait(chain.dispatch({"value": [1]}), 20)
    assert (run.status, run.state) == ("failed", {"value": [1]})
    assert "the result of a workflow step must be a dict, not list" in run.error_message


def test_a_state_that_outgrows_the_limit_fails_its_workflow_alone(app, work):
    work()
    chain = app.workflow("w").then("Letters", max_attempts=1).then("echo")
    run = app.wait(chain.dispatch({"text": ["x" * (9 << 20)]}), 60)
    assert (run.status, run.step, list(run.state)) == ("failed", 0, ["text"])
    assert "16 MiB" in run.error_message


def test_following_a_workflow_gives_its_last_steps_stream(app, work):
    work()

    async def main():
        workflow_id = await app.workflow("w").then("add").then("Letters").adispatch({"n": 0})
        return [event async for event in app.afollow(workflow_id)]

    *chunks, run = asyncio.run(main())
    assert ([chunk.content for chunk in chunks], type(run)) == (["h", "i"], WorkflowRun)


def test_a_bad_workflow_is_refused_whole(app, db):
    with pytest.raises(InvalidValue, match="has no steps"):
        app.workflow("w").dispatch()
    with pytest.raises(InvalidValue, match="did you mean 'priority'"):
        app.workflow("w").then("add").then("add", priorty=1).dispatch()
    assert steps(db) == []
    with pytest.raises(NotFound, match="use workflow_run"):
        app.job(app.workflow("w").then("add").dispatch())
