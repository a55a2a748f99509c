from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from queuety import (
    Bury,
    ConfigurationError,
    Connection,
    Heartbeat,
    InvalidValue,
    RetryLater,
    Unavailable,
)
from tests.support.waiting import throughout, until


def test_complete_returns_once_the_result_is_committed(db, conn, job):
    assert (job.handler, job.payload, job.attempt) == ("anything", {"n": 1}, 1)
    Heartbeat.beat({"processed": 1})
    Heartbeat.beat({"processed": 2})
    assert conn.complete(job, {"n": 2}) is True
    row = db.job(job.id)
    assert (row.status, row.result, row.heartbeat_data) == ("completed", {"n": 2}, {"processed": 2})
    assert conn.complete(job.id, "again") is False


@pytest.mark.parametrize(
    ("error", "status", "attempts"),
    [("it broke", "pending", 1), (Bury("no use"), "buried", 1), (RetryLater(60), "pending", 0)],
)
def test_fail_takes_a_message_or_an_exception(db, conn, job, error, status, attempts):
    assert conn.fail(job.id, error) is True
    assert (db.job(job.id).status, db.job(job.id).attempts) == (status, attempts)


def test_a_bad_result_leaves_the_attempt_open(db, conn, job):
    with pytest.raises(InvalidValue, match=r"result\['x'\]"):
        conn.complete(job, {"x": float("inf")})
    assert conn.complete(job) is True


def test_a_cancelled_job_cannot_be_completed_and_frees_its_slot(app, db, conn, job):
    app.cancel(job.id)
    assert conn.complete(job, "late") is False
    following = app.dispatch("anything")
    assert (db.job(job.id).status, conn.claim(20).id) == ("cancelled", following)


def test_nothing_is_claimed_while_nobody_asks(app, db, conn, job):
    assert conn.claim(0.05) is None
    waiting = app.dispatch("anything")
    conn.complete(job)
    throughout(1.5, lambda: db.job(waiting).status == "pending")
    assert db.causes(waiting) == []


def test_it_claims_only_its_queues_and_handlers(app, pod):
    app.dispatch("mine")
    app.dispatch("other", queue="q")
    wanted = app.dispatch("mine", queue="q")
    with Connection(pod.socket, queues=["q"], handlers=["mine"]) as conn:
        assert (conn.claim(20).id, conn.claim(0.3)) == (wanted, None)


def test_threads_share_one_connection(app, db, conn):
    ids = app.dispatch_many("anything", [{}] * 200)

    def work(_):
        job = conn.claim(20)
        return conn.complete(job) and job.id

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(work, ids)) == ids
    assert db.value("SELECT count(*) FROM queuety_job_events") == 0


def test_closing_hands_off_and_an_escaping_exception_is_charged(app, db, pod):
    job_id = app.dispatch("anything")
    with Connection(pod.socket) as conn:
        conn.claim(20)
    with pytest.raises(ZeroDivisionError), Connection(pod.socket) as conn:
        conn.claim(20).attempt / 0
    db.reach(job_id, "pending")
    assert (db.causes(job_id), db.job(job_id).attempts) == (["handoff", "error"], 1)


def test_a_missing_socket_is_named(tmp_path):
    with pytest.raises(
        Unavailable, match=r"cannot reach the sidecar at .*/gone.sock \(No such file"
    ):
        Connection(tmp_path / "gone.sock", timeout=0.3)
    with pytest.raises(ConfigurationError, match="QUEUETY_SOCKET is not set"):
        Heartbeat.init(1)


def test_polling_with_no_timeout_gets_the_job_and_costs_it_nothing(app, db, conn):
    job_id = app.dispatch("anything")
    assert until(lambda: conn.claim(0)).id == job_id
    assert db.causes(job_id) == []


def test_closing_sends_a_last_beat_that_is_larger_than_the_sockets_buffer(db, conn, job):
    Heartbeat.beat({"cursor": "x" * 900_000})
    conn.close()
    assert len(db.reach(job.id, "pending").heartbeat_data["cursor"]) == 900_000
    assert db.causes(job.id) == ["handoff"]


def test_a_process_that_reads_its_own_ledger_is_not_taken_for_dead(db, pod, job):
    for ledger in Path(pod.socket).parent.glob("*.lock"):
        ledger.read_bytes()
    throughout(1.5, lambda: db.causes(job.id) == [])
