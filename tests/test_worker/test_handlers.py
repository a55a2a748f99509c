from tests.support.store import insert
from tests.support.waiting import throughout, until


def test_every_shape_runs_in_its_place_with_a_context_of_its_own(app, work):
    work()
    shapes = {"function": False, "Plain": False, "renamed": True, "Async": True}
    for name, on_loop in [*shapes.items()] * 2:
        job_id = app.dispatch(name)
        assert app.wait(job_id, 20).result == {"job": job_id, "on_loop": on_loop, "leftover": None}


def test_a_plain_insert_runs_with_the_handlers_settings(db, work):
    work(stale_timeout=77)
    job = db.reach(insert(db, "Configured"), "buried")
    assert (job.attempts, job.max_attempts, job.stale_timeout) == (2, 2, 77)
    assert job.error_message == "SystemExit: not even this ends the worker"


def test_the_default_stale_timeout_is_600_s(db, work):
    work()
    assert db.reach(insert(db, "echo"), "completed").stale_timeout == 600


def test_a_job_that_nothing_announces_is_found_by_polling(app, db, work):
    work()
    app.wait(app.dispatch("echo"), 20)
    db.rows("ALTER TABLE queuety_jobs DISABLE TRIGGER queuety_admit_jobs")
    db.reach(insert(db, "echo"), "completed", 5)


def test_an_error_is_retried_from_its_last_beat_with_its_traceback_kept(app, db, work):
    work()
    job = app.wait(app.dispatch("fail", {"times": 2}), 20)
    assert (job.status, job.attempts, job.result, job.error_message) == (
        "completed",
        3,
        {"failures": 2},
        None,
    )
    events = db.events(job.id)
    assert [event.heartbeat_data for event in events] == [{"failures": 1}, {"failures": 2}]
    assert "in fail\n    raise RuntimeError" in events[0].detail


def test_bury_ends_a_job_at_once(app, work):
    work()
    job = app.wait(app.dispatch("hopeless"), 20)
    assert (job.status, job.attempts) == ("buried", 1)
    assert "the input is corrupt" in job.error_message


def test_retry_later_spends_no_attempt(app, db, work):
    work()
    job = app.wait(app.dispatch("not_yet", max_attempts=1), 20)
    (event,) = db.events(job.id)
    assert (job.status, job.attempts, event.cause) == ("completed", 1, "retry_later")
    assert (db.job(job.id).started_at - event.ended_at).total_seconds() >= 0.49


def test_a_result_that_cannot_be_stored_fails_its_job_by_key(app, work):
    work()
    assert "result['socket']" in app.wait(app.dispatch("unstorable"), 20).error_message


def test_a_beat_from_a_bare_thread_points_to_bind(app, work):
    work()
    job = app.wait(app.dispatch("beats_from_a_bare_thread"), 20)
    assert "Heartbeat.bind()" in job.error_message


def test_a_handler_dispatches_and_waits_through_the_sidecar(app, work):
    work(concurrency=2)  # it has no DSN
    assert app.wait(app.dispatch("fan_out"), 20).result == [0, 1, 2]
    assert app.wait(app.dispatch("afan_out"), 20).result == {"n": 3}


def test_no_more_jobs_are_claimed_than_there_are_slots(app, db, work, gate):
    work(processes=2, concurrency=3)
    ids = app.dispatch_many("gated", [{"gate": str(gate)}] * 8)
    until(lambda: db.count("processing") == 6)
    throughout(1.2, lambda: db.count("processing") == 6)
    gate.touch()
    assert len({app.wait(job_id, 20).result["pid"] for job_id in ids}) == 2


def test_jobs_run_by_queue_then_priority_and_unknown_handlers_wait(app, db, work, journal):
    unknown = app.dispatch("not_deployed", queue="first")
    for tag, queue, priority in [
        ("d", "second", 0),
        ("b", "first", 0),
        ("c", "second", 5),
        ("a", "first", 1),
    ]:
        app.dispatch("echo", {"tag": tag, "journal": str(journal)}, queue=queue, priority=priority)
    work(queues="first, second")
    until(lambda: db.count("completed") == 4)
    assert (journal.read_text().split(), db.job(unknown).status) == (list("abcd"), "pending")
