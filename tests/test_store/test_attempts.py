from datetime import timedelta

import psycopg
import pytest

from tests.support.store import age, call, insert


@pytest.fixture
def job(db, sidecar):
    insert(db)
    return sidecar.claim()[0]


def delay(db, job):
    return db.job(job["id"]).available_at - db.events(job["id"])[-1].ended_at


def test_a_beat_moves_reserved_at_and_only_progress_replaces_the_data(db, sidecar, job):
    sidecar.beat(job, {"processed": 1, "total": 9})
    sidecar.beat(job, {"processed": 2})
    before = db.job(job["id"])
    sidecar.beat(job)
    after = db.job(job["id"])
    assert after.reserved_at > before.reserved_at
    assert (after.heartbeat_data, after.progress_at) == ({"processed": 2}, before.progress_at)


def test_beats_are_hot_updates(db, sidecar, job):
    counters = "SELECT n_tup_upd, n_tup_hot_upd FROM pg_stat_xact_user_tables WHERE relname = %s"
    db.rows("BEGIN")
    before = db.rows(counters, "queuety_jobs")[0]
    for i in range(5):
        sidecar.beat(job, {"processed": i})
    after = db.rows(counters, "queuety_jobs")[0]
    assert (after[0] - before[0], after[1] - before[1]) == (5, 5)


def test_no_write_of_a_superseded_attempt_is_accepted(db, sidecar, job):
    sidecar.fail(job, "handoff")
    (successor,) = sidecar.claim()
    before = db.job(job["id"])
    fates = [
        sidecar.beat(job, {"zombie": True}),
        sidecar.append(job, 0, ["zombie"]),
        sidecar.complete(job, "zombie"),
        sidecar.fail(job),
    ]
    assert fates == ["handoff"] * 4
    assert (db.job(job["id"]), db.chunks(job["id"])) == (before, [])
    assert sidecar.complete(successor, 1) is None


def test_writes_are_safe_to_repeat(db, sidecar, job):
    for _ in range(2):
        sidecar.append(job, 0, ["a", "b"])
    sidecar.append(job, 1, ["b", "c"])
    assert (sidecar.complete(job, 1), sidecar.complete(job, 2)) == (None, "completed")
    assert (db.job(job["id"]).result, db.chunks(job["id"])) == (1, ["a", "b", "c"])


def test_a_restart_of_a_stream_happens_once_per_attempt(db, sidecar, job):
    sidecar.append(job, 0, ["old", "old", "old"])
    sidecar.fail(job, "handoff")
    (again,) = sidecar.claim()
    sidecar.append(again, 0, ["new"], restart=True)
    sidecar.append(again, 1, ["er"])
    sidecar.append(again, 0, ["new"], restart=True)
    assert (db.chunks(job["id"]), db.job(job["id"]).generation) == (["new", "er"], 1)


def test_a_chunk_that_would_leave_a_gap_is_refused(sidecar, job):
    with pytest.raises(psycopg.DataError, match="gap"):
        sidecar.append(job, 1, ["b"])


def test_a_locked_row_delays_no_other(db, sidecar, job):
    insert(db)
    (other,) = sidecar.claim()
    with db.connect() as user:
        user.execute("SELECT FROM queuety_jobs WHERE id = %s FOR UPDATE", [job["id"]])
        writes = [{"id": one["id"], "lease": one["lease"]} for one in (job, other)]
        assert sidecar.exchange(beats=writes, results=writes)["missed"] == {job["lease"]: "held"}
    assert (db.job(job["id"]).status, db.job(other["id"]).status) == ("processing", "completed")


def test_errors_back_off_exponentially_and_then_bury(db, sidecar, job):
    for base in (1, 2):
        sidecar.beat(job, {"base": base})
        sidecar.fail(job, detail="Traceback")
        assert timedelta(seconds=base * 0.74) < delay(db, job) < timedelta(seconds=base * 1.26)
        age(db, 5)
        (job,) = sidecar.claim()
        assert job["progress"] == {"base": base}
    sidecar.fail(job)

    row, first = db.job(job["id"]), db.events(job["id"])[0]
    assert (row.status, row.attempts, row.error_message) == ("buried", 3, "it failed")
    assert (first.pod, first.heartbeat_data, first.detail) == ("pod-1", {"base": 1}, "Traceback")
    assert db.causes(job["id"]) == ["error"] * 3


def test_only_the_first_crash_has_no_backoff(db, sidecar, job):
    sidecar.fail(job, "crashed")
    sidecar.fail(sidecar.claim()[0], "crashed")
    assert delay(db, job) > timedelta(seconds=1)


def test_a_shared_crash_charges_only_a_suspect(db, sidecar, job):
    sidecar.fail(job, "crashed", shared=True)
    assert db.job(job["id"]).attempts == 0
    sidecar.fail(sidecar.claim()[0], "crashed", shared=True)
    assert db.job(job["id"]).attempts == 1


def test_25_uncharged_attempts_with_no_new_progress_bury(db, sidecar, job):
    for attempt in range(20 + 25):
        sidecar.beat(job, {"processed": min(attempt, 19)})
        sidecar.fail(job, "handoff")
        job = next(iter(sidecar.claim()), job)
    assert (db.job(job["id"]).status, len(db.events(job["id"]))) == ("buried", 45)
    assert "no new progress" in db.job(job["id"]).error_message


def test_1000_uncharged_attempts_bury_whatever_the_progress(db, sidecar, job):
    db.rows("UPDATE queuety_jobs SET uncharged = 998")
    sidecar.fail(job, "handoff")
    sidecar.fail(sidecar.claim()[0], "handoff")
    assert "1,000 attempts" in db.reach(job["id"], "buried", 0).error_message


def test_a_report_names_the_leases_that_the_two_sides_disagree_on(db, sidecar, job):
    insert(db)
    (forgotten,) = sidecar.claim()
    call(db, "cancel", job["id"])
    report = sidecar.report(known=[job])
    assert report["lost"] == [{"lease": job["lease"], "cause": "cancelled"}]
    assert [held["lease"] for held in report["unknown"]] == [forgotten["lease"]]
