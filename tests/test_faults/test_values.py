"""One bad value hurts one job. A test sends all its values at once, so they share batches."""

import pytest

from queuety import InvalidValue
from tests.test_faults.rig import await_count
from tests.test_faults.value_handlers import APP, AWKWARD, TYPED, UNSTORABLE

AS_JSON = {
    "when": "2030-01-02T03:04:05+00:00",
    "id": "00000000-0000-0000-0000-000000000001",
    "price": "19.90",
    "point": {"x": 1, "y": 2.5},
}


@pytest.fixture
def run_beside_a_neighbour(app, db, site, cues, gate):
    def run(handler, names):
        site.worker(APP, concurrency=20)
        neighbour = app.dispatch("gated", cues)
        db.progress(neighbour, "pid")
        jobs = app.dispatch_many(handler, [{"value": name} for name in names])
        outcomes = {name: app.wait(job, 20) for name, job in zip(names, jobs, strict=True)}
        gate.touch()
        db.reach(neighbour, "completed")
        assert db.causes(neighbour) == []
        return outcomes

    return run


def test_a_payload_is_stored_faithfully_or_refused_by_its_key(app, db):
    for value in UNSTORABLE.values():
        with pytest.raises(InvalidValue, match=r"payload\['field'\]"):
            app.dispatch("echo", {"field": value})
    assert db.count("pending") == 0
    assert app.job(app.dispatch("echo", AWKWARD)).payload == AWKWARD
    assert db.job(app.dispatch("echo", TYPED)).payload == AS_JSON


def test_progress_is_stored_faithfully_or_refused_by_its_key(run_beside_a_neighbour):
    jobs = run_beside_a_neighbour("as_progress", [*UNSTORABLE, "awkward", "typed"])
    stored = {"NaN": None, "infinity": [None], "awkward": AWKWARD, "typed": AS_JSON}
    for name, job in jobs.items():
        if name in stored:
            assert job.heartbeat_data == {"field": stored[name]}
        else:
            assert job.heartbeat_data is None
            assert "progress['field']" in job.result


def test_a_result_is_stored_faithfully_or_refused_by_its_key(run_beside_a_neighbour):
    jobs = run_beside_a_neighbour("as_result", [*UNSTORABLE, "awkward", "typed"])
    assert jobs.pop("awkward").result == {"field": AWKWARD}
    assert jobs.pop("typed").result == {"field": AS_JSON}
    for job in jobs.values():
        assert job.status == "buried"
        assert "result['field']" in job.error_message


def test_a_bad_chunk_is_refused_by_its_index_and_those_before_it_stay(db, run_beside_a_neighbour):
    for job in run_beside_a_neighbour("as_chunk", list(UNSTORABLE)).values():
        assert job.status == "buried"
        assert "chunk 1 " in job.error_message
        assert db.chunks(job.id) == ["good"]


@pytest.mark.parametrize("handler", ["as_exception", "as_async_exception"])
def test_any_exception_fails_its_own_job_only(db, run_beside_a_neighbour, handler):
    odd = ["SystemExit", "KeyboardInterrupt", "StopIteration", "GeneratorExit", "CancelledError"]
    jobs = run_beside_a_neighbour(handler, [*UNSTORABLE, *odd, "unprintable"])
    assert {name: db.causes(job.id) for name, job in jobs.items()} == {
        name: ["error"] for name in jobs
    }
    assert jobs["NUL"].error_message == r"RuntimeError: a\x00b"
    assert jobs["surrogate"].error_message == r"RuntimeError: a\ud800b"


def test_a_number_that_python_cannot_read_fails_only_its_job(app, db, site):
    site.worker(APP, concurrency=2)
    odd, plain = db.column("""
        INSERT INTO queuety_jobs (handler, payload, max_attempts)
        VALUES ('echo', '{"n": 1e9999}', 1), ('echo', '{}', 1) RETURNING id
    """)
    db.reach(plain, "completed")
    await_count(db, "buried", 1)
    assert db.causes(odd) == ["error"]
