import signal

import pytest

from tests.support.waiting import throughout, until

OLD = ["old0", "old1", "old2"]
NEW = [f"new{i}" for i in range(5)]


def test_every_shape_stores_its_chunks_in_order(app, db, work):
    work()
    text = 'añ"\\\n🙂' * 2000
    for handler in ("Letters", "AsyncLetters", "AsyncFinish", "generator"):
        job = app.wait(app.dispatch(handler, {"text": text}), 20)
        assert (job.result, db.chunks(job.id)) == ({"response": text}, list(text))
        assert job.heartbeat_data == {"streaming_chunks": len(text)}


def test_a_chunk_replaces_the_handlers_own_progress(app, db, work, tmp_path):
    work()
    job_id = app.dispatch("paced", {"first": str(tmp_path / "1"), "second": str(tmp_path / "2")})
    db.progress(job_id, "phase")
    (tmp_path / "1").touch()
    until(lambda: db.chunks(job_id))
    throughout(1.2, lambda: db.job(job_id).heartbeat_data == {"streaming_chunks": 1})


def test_a_retry_continues_only_if_the_step_looked_back_or_is_told_to(app, db, work, tmp_path):
    work()
    for handler, expected in {
        "reads_nothing": NEW,
        "reads_chunks": OLD + NEW[3:],
        "reads_progress": OLD + NEW[3:],
        "misses_its_own_key": NEW,
        "forced_to_resume": OLD + NEW,
        "forced_to_restart": NEW,
    }.items():
        job = app.wait(app.dispatch(handler, {"marker": str(tmp_path / handler), "gate": "/"}), 20)
        assert (handler, job.result, db.chunks(job.id)) == (handler, expected, expected)


def test_starting_over_with_nothing_drops_the_old_chunks(app, db, work, tmp_path):
    work()
    state = {"marker": str(tmp_path / "marker"), "gate": "/", "to": 0}
    job = app.wait(app.dispatch("reads_nothing", state), 20)
    assert (job.result, db.chunks(job.id)) == ([], [])


def test_a_chunk_that_cannot_be_stored_fails_at_its_yield(app, db, work):
    work()
    for kind, message in {"bytes": "must be a str", "nul": "NUL", "surrogate": "surrogate"}.items():
        job = app.wait(app.dispatch("bad_chunk", {"kind": kind}), 20)
        assert "chunk 1 " in job.error_message and message in job.error_message
        assert "in bad_chunk\n    yield {" in db.events(job.id)[0].detail
        assert db.chunks(job.id) == ["fine"]


def test_chunks_up_to_the_limit_mix_with_small_ones(app, db, work):
    work()
    sizes = [2, 16 << 20, 2, 2, 16 << 20, 3 << 20, 0, 2]
    job = app.wait(app.dispatch("sized", {"sizes": sizes}), 60)
    stored = "SELECT octet_length(content) FROM queuety_chunks ORDER BY chunk_index"
    assert (job.status, db.column(stored)) == ("completed", sizes)


@pytest.mark.parametrize(
    ("handler", "state", "most_ahead"),
    [
        ("endless_in_lockstep", {"pause": 0.01}, 1),
        ("endless", {"pause": 0.05}, 1 / 0.05 + 2),
        ("endless", {"size": 1 << 20}, 6),
    ],
    ids=["no lag", "one second", "bounded memory"],
)
def test_a_generator_waits_when_commits_stall(app, db, work, journal, handler, state, most_ahead):
    sidecar = work().pod.sidecar
    job_id = app.dispatch(handler, {"journal": str(journal), **state})
    db.progress(job_id, "streaming_chunks")
    sidecar.signal_all(signal.SIGSTOP)

    def ahead():
        return len(journal.read_text().split()) - db.job(job_id).chunk_count

    throughout(2.5, lambda: ahead() <= most_ahead)
    stalled_at = db.job(job_id).chunk_count
    sidecar.signal_all(signal.SIGCONT)
    until(lambda: db.job(job_id).chunk_count > stalled_at + most_ahead)


def test_cancel_stops_a_stream_and_frees_its_slot(app, db, work):
    worker = work()
    job_id = app.dispatch("endless")
    db.progress(job_id, "streaming_chunks")
    processes = worker.children()
    app.cancel(job_id)
    assert app.wait(app.dispatch("echo"), 20).status == "completed"
    assert worker.children() == processes
